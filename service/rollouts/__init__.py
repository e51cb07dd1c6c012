"""Staged rollouts that stop themselves."""
