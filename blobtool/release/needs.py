"""What a model needs of the firmware, and its tagged encoding in a release.

Needs keep only 8 bytes of a hash, since they are there to catch a publisher's mistakes. The
signature and the blob's full hash are what stop forgery.

Firmware that lists no operators is taken to have them all. But a model that is built for an
accelerator, an interface or a compiled-in graph gives wrong answers without it, so the firmware has
to say that it has one.

Operators travel as 16-bit ids of their names, so that custom ones need no registry. No two built-in
names share an id. A missing custom operator is overlooked with a chance of 1 in 65,536 for each
operator that the firmware lists. The model then fails to load during its trial.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from blobtool.release.errors import ReleaseError

HASH_DIGITS = 16
_MUST_UNDERSTAND = 0x80
_TEXTS = {1: "format", 2: "accelerator", 3: "interface"}
_HASHES = {4: "io", 5: "graph", 6: "quantization"}
_OPERATORS = 7
_ARENA = 8
_BARE_ID = re.compile(r"#[0-9a-f]{4}")
_SEPARATORS = re.compile(r"[\x00- ,]")
_COMMON_CUSTOM = ("ethos-u", "TFLite_Detection_PostProcess", "CIRCULAR_BUFFER")


class UnknownNeed(NamedTuple):
    """A need from a later version of the format."""

    number: int
    must_understand: bool
    value: bytes


@dataclass(frozen=True)
class Needs:
    """None, or no operators, means that the release is silent on that point."""

    format: str | None = None
    accelerator: str | None = None
    interface: str | None = None
    io: str | None = None
    """Like `graph` and `quantization`, the first 16 hex digits of a hash."""
    graph: str | None = None
    quantization: str | None = None
    operators: tuple[str, ...] = ()
    arena: int | None = None
    unknown: tuple[UnknownNeed, ...] = ()

    def to_bytes(self) -> bytes:
        known = (_field(number, True, value) for number, value in self._values())
        return b"".join([*known, *(_field(*need) for need in self.unknown)])

    def _values(self) -> Iterator[tuple[int, bytes]]:
        for number, name in _TEXTS.items():
            if (text := getattr(self, name)) is not None:
                yield number, encode_text(text)
        for number, name in _HASHES.items():
            if (digits := getattr(self, name)) is not None:
                yield number, _encode_hash(name, digits)
        if ids := sorted({operator_id(name) for name in self.operators}):
            yield _OPERATORS, struct.pack(f"<{len(ids)}H", *ids)
        if self.arena is not None:
            yield _ARENA, encode_number("arena", self.arena)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Needs":
        known: dict[str, Any] = {}
        unknown = []
        for need in _split(data):
            if need.number > _ARENA:
                unknown.append(need)
            else:
                known.update(_decode(need.number, need.value))
        return cls(**known, unknown=tuple(unknown))

    def to_json(self) -> dict[str, Any]:
        unknown = [need._asdict() | {"value": need.value.hex()} for need in self.unknown]
        return vars(self) | {"operators": list(self.operators), "unknown": unknown}


def encode_text(text: str) -> bytes:
    """Devices compare bytes, so bytes that are not UTF-8 survive being read and written."""
    return text.encode(errors="surrogateescape")


def decode_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def encode_number(name: str, number: int) -> bytes:
    if not 0 <= number < 2**32:
        raise ReleaseError(f"the {name} is {number:,}. Give a number from 0 to {2**32 - 1:,}.")
    return number.to_bytes(4, "little")


def damaged(detail: str) -> ReleaseError:
    return ReleaseError(f"the release is damaged: {detail}. Copy it or sign it again.")


def _encode_hash(name: str, digits: str) -> bytes:
    if not re.fullmatch(f"[0-9a-f]{{{HASH_DIGITS}}}", digits):
        raise ReleaseError(f"the {name} hash must be {HASH_DIGITS} lower-case hex digits.")
    return bytes.fromhex(digits)


def _field(number: int, must_understand: bool, value: bytes) -> bytes:
    if len(value) > 255:
        name = _TEXTS.get(number, "list of operators")
        raise ReleaseError(f"the {name} takes {len(value):,} bytes, too many for a release.")
    return bytes([number | _MUST_UNDERSTAND * must_understand, len(value)]) + value


def _split(data: bytes) -> Iterator[UnknownNeed]:
    at = last = 0
    while at < len(data):
        if at + 2 > len(data) or (end := at + 2 + data[at + 1]) > len(data):
            raise damaged("a need runs past its end")
        number = data[at] & ~_MUST_UNDERSTAND
        if number <= last:
            raise damaged("its needs are out of order")
        yield UnknownNeed(number, data[at] >= _MUST_UNDERSTAND, data[at + 2 : end])
        at, last = end, number


def _decode(number: int, value: bytes) -> dict[str, Any]:
    if number in _TEXTS:
        return {_TEXTS[number]: decode_text(value)}
    if number in _HASHES and 2 * len(value) == HASH_DIGITS:
        return {_HASHES[number]: value.hex()}
    if number == _OPERATORS and len(value) % 2 == 0:
        ids = struct.unpack(f"<{len(value) // 2}H", value)
        return {"operators": tuple(sorted(map(operator_name, ids)))}
    if number == _ARENA and len(value) == 4:
        return {"arena": int.from_bytes(value, "little")}
    raise damaged(f"need {number} has the wrong size")


def name_id(name: str) -> int:
    """FNV-1a, folded. Characters that part names in a firmware's list count as underscores."""
    fnv = 2166136261
    for byte in _SEPARATORS.sub("_", name).encode(errors="replace"):
        fnv = (fnv ^ byte) * 16777619 & 0xFFFFFFFF
    return (fnv ^ fnv >> 16) & 0xFFFF


def operator_id(name: str) -> int:
    """The inverse of `operator_name`."""
    return int(name[1:], 16) if _BARE_ID.fullmatch(name) else name_id(name)


def operator_name(identifier: int) -> str:
    """The name behind an id, or the id itself, such as `#1a2b`, for an unknown custom operator."""
    return _names_by_id().get(identifier, f"#{identifier:04x}")


def split_operators(text: str) -> tuple[str, ...] | None:
    """Read `blob_runtime.operators` as a device reports it. None stands for every operator."""
    return None if text in ("", "*") else tuple(filter(None, _SEPARATORS.split(text)))


def known_names() -> set[str]:
    from circle_schema.v0_10.circle.BuiltinOperator import BuiltinOperator

    return {name for name in vars(BuiltinOperator) if name[0] != "_"} | set(_COMMON_CUSTOM)


@cache
def _names_by_id() -> dict[int, str]:
    return {name_id(name): name for name in sorted(known_names())}
