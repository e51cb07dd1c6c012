"""Reading and writing whole files, with errors that a user can act on.

All commands read and write through here, so this is also where they are kept from overwriting
their own inputs. While a command runs, each file that it reads is noted if its command line names
that file, and a write that would change one of those is refused. So is one that would replace a
key which the command line names, since a key cannot be made again.
"""

import os
import re
import secrets
import stat
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO, NamedTuple

from blobtool.errors import BlobtoolError
from blobtool.text import decode_text

MAX_FILE_SIZE = 2**31 - 1
"""A flatbuffer's offsets are signed 32-bit numbers, so no model or blob is larger."""

MAX_KEY_FILE_SIZE = 1 << 16

_CHUNK = 1 << 20
_KEY_AS_TEXT = re.compile(r"-----BEGIN[A-Z0-9]*(KEY|CERTIFICATE)-----|^ecdsa-|^[0-9a-fA-F]{64}$")
"""PEM, OpenSSH's public keys and our encryption keys, once all white space is taken out."""


class _Command(NamedTuple):
    arguments: Sequence[str]
    inputs: set[Path]


_command: ContextVar[_Command | None] = ContextVar("command", default=None)


@contextmanager
def protecting_inputs(arguments: Sequence[str]) -> Iterator[None]:
    """Within this, a file that the arguments name cannot be changed once it has been read."""
    token = _command.set(_Command(arguments, set()))
    try:
        yield
    finally:
        _command.reset(token)


def _note_input(path: Path) -> None:
    # An argument may have more before the path, as in --key=k.pem or NAME=FILE.
    if (command := _command.get()) and any(word.endswith(path.name) for word in command.arguments):
        command.inputs.add(path)


def _refuse_if_input(path: Path, data: bytes) -> None:
    inputs = command.inputs if (command := _command.get()) and path.is_file() else set()
    if any(read.exists() and path.samefile(read) for read in inputs) and path.read_bytes() != data:
        raise BlobtoolError(
            f"{path} is also an input, and would be overwritten. Give the output another name."
        )


def _refuse_if_key(path: Path, data: bytes) -> None:
    is_named = (command := _command.get()) and any(path.name in word for word in command.arguments)
    if is_named and path.is_file() and path.stat().st_size <= MAX_KEY_FILE_SIZE:
        held = path.read_bytes()
        if held != data and _is_key(held):
            raise BlobtoolError(
                f"{path} holds a key, and keys are never overwritten. Give the output another name."
            )


def _is_key(data: bytes) -> bool:
    text = "".join(decode_text(data).split())
    if "\0" not in text and _KEY_AS_TEXT.search(text):  # A blob may have a key attached.
        return True
    return data.startswith(b"\x30") and _is_der_key(data)


def _is_der_key(data: bytes) -> bool:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization

    try:
        with suppress(ValueError):
            serialization.load_der_public_key(data)
            return True
        serialization.load_der_private_key(data, None)
    except ValueError:
        return False
    except (TypeError, UnsupportedAlgorithm):
        pass  # It has a passphrase, or is a key of a rare kind.
    return True


def read_file(path: Path | str, limit: int = MAX_FILE_SIZE) -> bytes:
    """Return the bytes of a file, or of standard input for `-`."""
    path = Path(path)
    try:
        if str(path) == "-":
            return _read_within(sys.stdin.buffer, "standard input", limit)
        with path.open("rb") as stream:
            status = os.fstat(stream.fileno())
            if not stat.S_ISREG(status.st_mode):
                return _read_within(stream, str(path), limit)
            if status.st_size > limit:
                raise _too_large(str(path), limit)
            _note_input(path)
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


def write_file(path: Path, data: bytes, *, private: bool = False, in_place: bool = False) -> None:
    """Replace a file in one step: readers see the old content or the new, even after a crash."""
    write_files({path: data}, private=private, in_place=[path] if in_place else [])


def write_files(
    files: Mapping[Path, bytes], *, private: bool = False, in_place: Sequence[Path] = ()
) -> None:
    """Write files that belong together. None is replaced until all are safely on disk.

    Those that are `in_place` may be the command's own inputs: the user has asked for that.
    """
    staged: dict[Path, Path] = {}
    path = Path()
    try:
        for path, data in files.items():
            if path not in in_place:
                _refuse_if_input(path, data)
            _refuse_if_key(path, data)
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
