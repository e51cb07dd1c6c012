"""Reads the two sides of a patch from files that may be models, blobs or one of each."""

from pathlib import Path

from blobtool.blob import Blob, PackOptions, as_blob, is_blob, load_blob
from blobtool.blob.inputs import read_input
from blobtool.blob.loading import naming
from blobtool.delta.header import PatchHeader


def load_pair(old_path: Path, new_path: Path, raw: bool = False) -> tuple[Blob, Blob]:
    """A model is packed with the options of the blob on the other side."""
    after = read_input(new_path)
    with naming(new_path):
        new = Blob.parse(after) if is_blob(after) else None
    old = load_blob(old_path, new.options if new else PackOptions(raw=raw))
    with naming(new_path):
        return old, new or as_blob(after, old)


def load_base(path: Path, header: PatchHeader) -> Blob:
    """A model is packed as the patch's base was."""
    return load_blob(path, PackOptions.from_bytes(header.base_options))
