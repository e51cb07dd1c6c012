"""Takes a model out of a gzip file, a zip file or an nnpackage."""

import gzip
import io
import json
import lzma
import posixpath
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

from blobtool.blob.header import MAGIC, START
from blobtool.blob.inputs.foreign import archive_refusal
from blobtool.errors import BlobtoolError
from blobtool.files import read_file
from blobtool.model import model_format

MAX_MEMBERS = 10_000
_MANIFEST = "metadata/MANIFEST"
_MAX_MANIFEST_SIZE = 1 << 20
_BROKEN = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.error)

_Read = Callable[[str, int], bytes]
"""Reads up to so many bytes of a member."""


def expand(data: bytes, limit: int) -> bytes | None:
    """What is in an archive, or None if this is not one."""
    try:
        if data.startswith(b"\x1f\x8b"):
            with gzip.open(io.BytesIO(data)) as stream:
                return _within(stream, limit)
        if data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                return _model_in_zip(archive, limit)
    except _BROKEN as error:
        raise BlobtoolError(
            "the archive is cut off, damaged or encrypted. Copy it again, or give the model itself."
        ) from error
    return None


def _within(stream: IO[bytes] | gzip.GzipFile, limit: int) -> bytes:
    data = io.BytesIO()
    while chunk := stream.read(1 << 20):
        if data.tell() + data.write(chunk) > limit:
            raise BlobtoolError(f"the archive expands past {limit:,} bytes. Give the model itself.")
    return data.getvalue()


def _model_in_zip(archive: zipfile.ZipFile, limit: int) -> bytes:
    entries = {entry.filename.replace("\\", "/"): entry for entry in archive.infolist()}
    members = {name: entry for name, entry in entries.items() if not name.endswith("/")}
    if any(m.compress_type not in (0, zipfile.ZIP_DEFLATED) for m in members.values()):
        # zipfile expands the other methods without any bound.
        raise BlobtoolError("the zip is not compressed with deflate. Give the model itself.")

    def read(name: str, size: int) -> bytes:
        with archive.open(members[name]) as stream:
            return stream.read(size)

    with archive.open(members[_choose(list(members), read)]) as stream:
        return _within(stream, limit)


def model_in_folder(folder: Path) -> bytes:
    def read(name: str, size: int) -> bytes:
        with (folder / name).open("rb") as stream:
            return stream.read(size)

    try:
        paths = [*folder.glob("*"), *folder.glob("*/*")]
        names = sorted(path.relative_to(folder).as_posix() for path in paths if path.is_file())
        return read_file(folder / _choose(names, read))
    except OSError as error:
        raise BlobtoolError(f"cannot read {error.filename}: {error.strerror}.") from error
    except BlobtoolError as error:
        raise BlobtoolError(f"{folder}: {error}") from error


def _choose(names: Sequence[str], read: _Read) -> str:
    """The model that an nnpackage's manifest names, or else the only one that there is."""
    if len(names) > MAX_MEMBERS:
        raise BlobtoolError(f"it holds over {MAX_MEMBERS:,} files. Give the model itself.")
    names = [name for name in names if not name.startswith("__MACOSX/")]
    manifests = [name for name in names if f"/{name}".endswith(f"/{_MANIFEST}")]
    if len(manifests) == 1:
        models = _listed(manifests[0], names, read)
    else:
        models = [name for name in names if _starts_as_model(read(name, START + 4))]
    if len(models) > 1:
        raise BlobtoolError(
            f"it holds several models ({', '.join(models[:5])}). Give one of them by itself."
        )
    if not models and (len(names) != 1 or names[0] == "saved_model.pb"):
        raise archive_refusal(names)
    return (models or names)[0]


def _starts_as_model(start: bytes) -> bool:
    return model_format(start) is not None or start[START:] == MAGIC


def _listed(manifest: str, names: Sequence[str], read: _Read) -> list[str]:
    try:
        listed = json.loads(read(manifest, _MAX_MANIFEST_SIZE))["models"]
        root = manifest.removesuffix(_MANIFEST)
        models = [posixpath.normpath(root + name) for name in listed]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise BlobtoolError(
            f'{manifest} is not JSON with a list of "models". Correct it, or give the model itself.'
        ) from None
    if absent := set(models).difference(names):
        raise BlobtoolError(f"{manifest} lists {min(absent)}, which is not there. Copy it again.")
    return models
