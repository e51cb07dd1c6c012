"""The release and its bytes. docs/formats/release.md is the specification.

It has fixed fields rather than CBOR, so that a receiver reads it in place with a few comparisons,
and one buffer of known size holds any release.
"""

import re
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

from blobtool.blob.loading import naming
from blobtool.files import read_file
from blobtool.release.errors import NewerReleaseError, ReleaseError
from blobtool.release.needs import Needs, damaged, decode_text, encode_number, encode_text
from blobtool.text import labelled

Action = Literal["install", "clear", "retire-key"]

VERSION = 1
MAX_RELEASE_SIZE = 320
SIGNATURE_SIZE = 64
KEY_ID_SIZE = 8

_MAGIC = b"BREL"
_ACTIONS: tuple[Action, ...] = get_args(Action)
_NAME_LIMITS = {"product": 32, "partition": 16}
_NAMED_NEEDS = "format", "accelerator", "interface", "io", "graph", "quantization"
_PREFIX = struct.Struct("<4sBBH")  # magic, version, algorithm, size
_FIXED = struct.Struct("<II32s8sBBB")  # sequence, blob size, subject, key id, action, name sizes
_NAMES_AT = _PREFIX.size + _FIXED.size


@dataclass(frozen=True)
class Release:
    """The statement that a blob may run in a partition of a product, or another action."""

    product: str
    partition: str
    sequence: int
    sha256: str | None = None
    """The blob's hash, for an install."""
    size: int = 0
    needs: Needs = field(default_factory=Needs)
    action: Action = "install"
    retired_key: str | None = None
    """The id of the key that a `retire-key` retires."""
    key_id: str | None = None
    """The signer, or None if the release is unsigned."""
    signature: bytes | None = None
    _source: bytes | None = field(default=None, init=False, repr=False, compare=False)
    """A parsed release keeps its bytes, since the signature is over those. `replace` drops them."""

    def to_bytes(self) -> bytes:
        if self.key_id is not None and len(self.signature or b"") != SIGNATURE_SIZE:
            raise ReleaseError("the release names a key but has no signature. Sign it first.")
        return self.message() + (self.signature or b"")

    def message(self) -> bytes:
        """The bytes that the signature covers: all that come before it."""
        return self._source or self._encode()

    def _encode(self) -> bytes:
        signed = self.key_id is not None
        body = self._fixed_part() + self.needs.to_bytes()
        size = _PREFIX.size + len(body) + SIGNATURE_SIZE * signed
        if size > MAX_RELEASE_SIZE:
            raise ReleaseError(
                f"the release would take {size} bytes, and devices have room for "
                f"{MAX_RELEASE_SIZE}. Shorten the product, partition or interface."
            )
        return _PREFIX.pack(_MAGIC, VERSION, signed, size) + body

    def _fixed_part(self) -> bytes:
        if (self.action == "install") != (self.size > 0):
            raise ReleaseError(
                "an install needs a blob that is not empty; other actions have none."
            )
        product = _encode_name("product", self.product)
        partition = _encode_name("partition", self.partition)
        encode_number("sequence number", self.sequence)
        encode_number("blob's size", self.size)
        key_id = b"" if self.key_id is None else _unhex("key id", self.key_id, KEY_ID_SIZE)
        action = _ACTIONS.index(self.action)
        numbers = self.sequence, self.size, self._subject(), key_id, action
        return _FIXED.pack(*numbers, len(product), len(partition)) + product + partition

    def _subject(self) -> bytes:
        if self.action == "install":
            return _unhex("blob's hash", self.sha256, 32)
        if self.action == "clear":
            return b""
        if self.key_id is not None and self.retired_key == self.key_id:
            raise ReleaseError("a key cannot retire itself. Sign with the key that stays.")
        return _unhex("retired key's id", self.retired_key, KEY_ID_SIZE)

    @classmethod
    def parse(cls, data: bytes) -> "Release":
        """Read the release that starts `data`. Whatever follows it, such as a patch, is ignored."""
        size = release_size(data)
        if len(data) < size:
            raise damaged(f"it ends after {len(data)} of {size} bytes")
        signed = _PREFIX.unpack_from(data)[2]
        end = size - SIGNATURE_SIZE * signed
        return _parse_message(bytes(data[:end]), bytes(data[end:size]) if signed else None)

    def to_json(self) -> dict[str, Any]:
        plain = {k: v for k, v in vars(self).items() if k not in ("signature", "_source")}
        return plain | {"needs": self.needs.to_json()}


def describe(release: Release) -> list[str]:
    """One line for each thing that the release states."""
    needs = release.needs
    rows: dict[str, object] = {
        "action": release.action,
        "product": release.product,
        "partition": release.partition,
        "sequence": str(release.sequence),
        "signed by": release.key_id and f"key {release.key_id}",
        "retires": release.retired_key and f"key {release.retired_key}",
        "blob": release.sha256 and f"{release.sha256} ({release.size:,} bytes)",
        **{name: getattr(needs, name) for name in _NAMED_NEEDS},
        "operators": " ".join(needs.operators),
        "arena": needs.arena and f"{needs.arena:,} bytes",
        "unknown needs": " ".join(str(need.number) for need in needs.unknown),
    }
    return list(labelled(rows, indent="  "))


def load_release(path: Path) -> Release:
    data = read_file(path)
    with naming(path):
        return Release.parse(data)


def is_release(data: bytes) -> bool:
    return data[:4] == _MAGIC


def release_size(data: bytes) -> int:
    """The size of the release that starts `data`, from its first eight bytes."""
    if len(data) < _PREFIX.size or not is_release(data):
        raise ReleaseError("this is not a release. Make one with `blobtool sign`.")
    _, version, algorithm, size = _PREFIX.unpack_from(data)
    if version != VERSION:
        raise _newer(f"format version {version}")
    if algorithm > 1:
        raise _newer(f"signature algorithm {algorithm}")
    if not _NAMES_AT + SIGNATURE_SIZE * algorithm <= size <= MAX_RELEASE_SIZE:
        raise damaged(f"it gives its size as {size} bytes")
    return int(size)


def _parse_message(message: bytes, signature: bytes | None) -> Release:
    sequence, size, subject, key_id, code, first, second = _FIXED.unpack_from(message, _PREFIX.size)
    if code >= len(_ACTIONS):
        raise _newer(f"action {code}")
    action = _ACTIONS[code]
    if (action == "install") != (size > 0):
        raise damaged("its action and its blob's size disagree")
    rest = message[_NAMES_AT:]
    if first + second > len(rest):
        raise damaged("its names run past its end")
    release = Release(
        product=decode_text(rest[:first]),
        partition=decode_text(rest[first : first + second]),
        sequence=sequence,
        sha256=subject.hex() if action == "install" else None,
        size=size,
        needs=Needs.from_bytes(rest[first + second :]),
        action=action,
        retired_key=subject[:KEY_ID_SIZE].hex() if action == "retire-key" else None,
        key_id=key_id.hex() if signature else None,
        signature=signature,
    )
    object.__setattr__(release, "_source", message)
    return release


def _newer(what: str) -> NewerReleaseError:
    return NewerReleaseError(f"the release uses {what}, which is unknown here. Upgrade blobtool.")


def _encode_name(kind: str, name: str) -> bytes:
    limit = _NAME_LIMITS[kind]
    if not name.isprintable() or not 0 < len(name.encode()) <= limit:
        raise ReleaseError(
            f"the {kind}'s name must be 1 to {limit} bytes of printable text, as the firmware "
            "has it. `blob-agent status` shows a device's."
        )
    return encode_text(name)


def _unhex(name: str, digits: str | None, size: int) -> bytes:
    if digits is None or not re.fullmatch(f"[0-9a-f]{{{2 * size}}}", digits):
        raise ReleaseError(f"the {name} must be {2 * size} lower-case hex digits.")
    return bytes.fromhex(digits)
