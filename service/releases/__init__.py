"""Signed statements that a version may run on a product."""
