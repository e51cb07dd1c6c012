"""Backups, restoring them, and removing what nothing needs any more."""
