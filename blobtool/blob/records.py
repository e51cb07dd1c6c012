"""The list of typed, named values that follows the weights."""

import struct
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

from blobtool.blob.header import DamagedBlob, NewerBlob, require_size
from blobtool.model.flatbuffer import Bytes, Span, round_up

_HEAD = struct.Struct("<II")
_ALIGN = 8
_MAX_NAME = (1 << 24) - 1
_FIRST_OPTIONAL = 128


class RecordType(IntEnum):
    TEXT = 1
    INT = 2
    FLOAT = 3
    BOOL = 4
    JSON = 5
    FILE = 6
    TEXT_LIST = 9
    INT_LIST = 10
    FLOAT_LIST = 11
    OPTIONS = 32
    TENSOR = 33
    PROBE_INPUT = 34
    PROBE_OUTPUT = 35


class Record(NamedTuple):
    type: RecordType
    name: str
    value: Bytes


class StoredRecord(NamedTuple):
    type: RecordType
    name: str
    value: Span


def write_records(records: Iterable[Record]) -> bytes:
    parts: list[Bytes] = []
    for record in records:
        name = record.name.encode()[:_MAX_NAME]
        require_size(len(record.value))
        parts.append(_HEAD.pack(record.type | len(name) << 8, len(record.value)))
        for part in name, record.value:
            parts += [part, bytes(_padded_size(len(part)) - len(part))]
    return b"".join(parts)


def read_records(data: bytes, section: Span) -> Iterator[StoredRecord]:
    position = section.offset
    while position < section.end:
        if position + _HEAD.size > section.end:
            raise DamagedBlob("its last record is incomplete")
        word, size = _HEAD.unpack_from(data, position)
        name = Span(position + _HEAD.size, word >> 8)
        value = Span(name.offset + _padded_size(name.size), size)
        position = value.offset + _padded_size(size)
        if position > section.end or data[name.end] or data[value.end]:
            raise DamagedBlob("a record reaches past its end")
        if (code := word & 0xFF) < _FIRST_OPTIONAL:
            yield StoredRecord(_type(code), str(name.of(data), "utf-8", "replace"), value)


def _type(code: int) -> RecordType:
    try:
        return RecordType(code)
    except ValueError:
        raise NewerBlob(f"a record of type {code}") from None


def _padded_size(size: int) -> int:
    """At least one zero follows a name or value, so that C can use it as a string."""
    return round_up(size + 1, _ALIGN)
