"""Flashing from a bench: find out what a device holds, and send it the least that will do."""
