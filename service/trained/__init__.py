"""Weights that were trained on devices, and merges of them."""
