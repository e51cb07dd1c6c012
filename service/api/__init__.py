"""The HTTP API: authentication, limits, the error shape, and the routes."""
