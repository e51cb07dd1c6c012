"""Pack models into blobs, and make the patches between them."""
