"""Devices as operators see them."""
