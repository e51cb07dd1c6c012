"""Reading and writing whole files, with errors that a user can act on."""

import os
import secrets
import stat
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from blobtool.errors import BlobtoolError

MAX_FILE_SIZE = 2**31 - 1
"""A flatbuffer's offsets are signed 32-bit numbers, so no model or blob is larger."""

_CHUNK = 1 << 20


def read_file(path: Path, limit: int = MAX_FILE_SIZE) -> bytes:
    """Return the bytes of a file, or of standard input for `-`."""
    try:
        if str(path) == "-":
            return _read_within(sys.stdin.buffer, "standard input", limit)
        with path.open("rb") as stream:
            status = os.fstat(stream.fileno())
            if not stat.S_ISREG(status.st_mode):
                return _read_within(stream, str(path), limit)
            if status.st_size > limit:
                raise _too_large(str(path), limit)
            return stream.read()
    except OSError as error:
        raise BlobtoolError(f"cannot read {path}: {error.strerror}. Check the path.") from error


def _read_within(stream: BinaryIO, name: str, limit: int) -> bytes:
    data = bytearray()
    while chunk := stream.read(_CHUNK):
        data += chunk
        if len(data) > limit:
            raise _too_large(name, limit)
    return bytes(data)


def _too_large(name: str, limit: int) -> BlobtoolError:
    return BlobtoolError(f"{name} is over the limit of {limit:,} bytes. Is it the right file?")


def write_file(path: Path, data: bytes, *, private: bool = False) -> None:
    """Replace a file in one step: readers see the old content or the new, even after a crash."""
    write_files({path: data}, private=private)


def write_files(files: Mapping[Path, bytes], *, private: bool = False) -> None:
    """Write files that belong together. None is replaced until all are safely on disk."""
    staged: dict[Path, Path] = {}
    path = Path()
    try:
        for path, data in files.items():
            if path.exists() and not path.is_file():
                path.write_bytes(data)  # A pipe or /dev/null must not be replaced by a file.
                continue
            staged[path] = path.resolve().with_name(f".{secrets.token_hex(8)}.part")
            _write_durably(staged[path], data, private)
            if path.exists() and not private:
                staged[path].chmod(stat.S_IMODE(path.stat().st_mode))
        for path, temporary in staged.items():
            temporary.replace(path.resolve())
            _sync_folder(temporary.parent)
    except OSError as error:
        raise BlobtoolError(
            f"cannot write {path}: {error.strerror}. Check the folder and its free space."
        ) from error
    finally:
        for temporary in staged.values():
            if temporary.exists():
                temporary.unlink()


def _write_durably(path: Path, data: bytes, private: bool) -> None:
    mode = 0o600 if private else 0o666
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())


def _sync_folder(folder: Path) -> None:
    if sys.platform == "win32":
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
