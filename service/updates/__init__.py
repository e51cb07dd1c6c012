"""What devices and gateways do: enrol, poll, download and report."""
