"""Devices, rollouts and updates: who should run what, and how it gets there."""
