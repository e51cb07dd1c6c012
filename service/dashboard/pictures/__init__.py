"""The geometry of the pictures. No I/O and no markup."""
