"""The service, gateways and simulated devices together. docs/scaling.md has the results."""
