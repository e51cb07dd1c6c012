"""Push blobs to devices, from a bench or a gateway."""
