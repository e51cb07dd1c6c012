"""The fleet service: versions, deltas, devices and rollouts."""
