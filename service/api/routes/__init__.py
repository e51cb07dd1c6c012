"""A module of routes for each resource."""
