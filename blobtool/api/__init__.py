"""The JSON that the service and its clients exchange, one module for each resource."""
