"""Takes a model out of a gzip file, a zip file or an nnpackage."""

import gzip
import io
import json
import lzma
import posixpath
import re
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

from blobtool.blob.inputs.c_array import starts_as_model
from blobtool.blob.inputs.foreign import archive_refusal
from blobtool.errors import BlobtoolError
from blobtool.files import read_file
from blobtool.formats.onnx import ONNX

MAX_MEMBERS = 10_000
_MANIFEST = "metadata/MANIFEST"
_MAX_MANIFEST_SIZE = 1 << 20
_EDGE_IMPULSE = "/tflite-model"
_TFLITE_AS_ARRAY = re.compile(rb"0x54,\s*0x46,\s*0x4c,\s*0x33", re.IGNORECASE)
_MODEL_START, _SOURCE_START = 64, 1 << 15
_BROKEN = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.error)

_Read = Callable[[str, int], bytes]
"""Reads up to so many bytes of a member."""


def expand(data: bytes, limit: int) -> bytes | None:
    """What is in an archive, or None if this is not one."""
    try:
        if data.startswith(b"\x1f\x8b"):
            with gzip.open(io.BytesIO(data)) as stream:
                return _read_at_most(stream, limit)
        if data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                return _model_in_zip(archive, limit)
    except _BROKEN as error:
        raise BlobtoolError(
            "the archive is cut off, damaged or encrypted. Copy it again, or give the model itself."
        ) from error
    return None


def _read_at_most(stream: IO[bytes] | gzip.GzipFile, limit: int) -> bytes:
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
        return _read_at_most(stream, limit)


def model_in_folder(folder: Path) -> bytes:
    def read(name: str, size: int) -> bytes:
        with (folder / name).open("rb") as stream:
            return stream.read(size)

    try:
        paths = [*folder.glob("*"), *folder.glob("*/*"), *folder.glob(f"*{_EDGE_IMPULSE}/*")]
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
        models = _models_in_manifest(manifests[0], names, read)
    else:
        models = _models_among(names, read)
    if len(models) > 1:
        raise BlobtoolError(
            f"it holds several models ({', '.join(models[:5])}). Give one of them by itself."
        )
    if not models and (len(names) != 1 or names[0] == "saved_model.pb"):
        raise archive_refusal(names)
    return (models or names)[0]


def _models_among(names: Sequence[str], read: _Read) -> list[str]:
    """An Edge Impulse library has its model in one folder, as a file or as an array in a header."""
    exported = [name for name in names if posixpath.dirname(f"/{name}").endswith(_EDGE_IMPULSE)]
    starts = {name: read(name, _MODEL_START) for name in exported or names}
    if models := [name for name, start in starts.items() if starts_as_model(start)]:
        # An export for a microcontroller may come with the ONNX model that it was converted from.
        return [name for name in models if not ONNX.recognize(starts[name])] or models
    return [name for name in exported if _TFLITE_AS_ARRAY.search(read(name, _SOURCE_START))]


def _models_in_manifest(manifest: str, names: Sequence[str], read: _Read) -> list[str]:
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
