"""Patches, made once for each base, result and kind of device."""
