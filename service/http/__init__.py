"""What all routes share: authentication, limits, the error shape and downloads."""
