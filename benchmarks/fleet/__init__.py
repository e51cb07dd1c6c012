"""The service, gateways and simulated devices together. docs/measurements.md has the results."""
