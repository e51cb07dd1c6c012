"""The record of who changed what, and the webhooks that are told of it."""
