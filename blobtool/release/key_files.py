"""Writing a new key pair."""

import os
from pathlib import Path

from blobtool.errors import BlobtoolError
from blobtool.files import write_file
from blobtool.release.errors import KeyFileError
from blobtool.release.keys import PrivateKey, PublicKey, passphrase


def create_key_pair(name: Path) -> tuple[PublicKey, Path, Path]:
    """Write NAME.pem, which only its owner can read, and NAME.pub. Return key and paths."""
    if name.name in ("", "..", "-"):
        raise KeyFileError(f"{name} cannot name a key. Give a name such as keys/factory.")
    stem = name.with_suffix("") if name.suffix.lower() in (".pem", ".pub") else name
    private, public = Path(f"{stem}.pem"), Path(f"{stem}.pub")
    for path in private, public:
        if os.path.lexists(path):
            raise KeyFileError(f"{path} exists, and devices may trust it. Choose another name.")
    key = PrivateKey.generate()
    write_file(private, key.to_pem(passphrase()), private=True)
    try:
        write_file(public, key.public.to_pem())
    except BlobtoolError:
        private.unlink()
        raise
    return key.public, private, public
