"""The messages inside frames. docs/formats/link.md is the specification."""

import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from device_agent.link.errors import LinkError, garbled

VERSION = 1
NOT_BEGUN = 254
"""A status of the link's own, beside the receiver's: no update has begun since the last boot."""

_SMALLEST_WINDOW = 96
_ANSWER = 0x80
_LOCKSTEP = 0x01
_DATA = struct.Struct("<BBI")
_RANGE = struct.Struct("<IHHBB")
_LIMITS = struct.Struct("<BBHH")
_PROGRESS = struct.Struct("<II")
_LOCAL = struct.Struct("<IIII32s")

DATA_HEAD = _DATA.size


class Command(IntEnum):
    BUSY = 0
    """Never asked: a device that works for long answers it unprompted."""
    HELLO = 1
    REPORT = 2
    BEGIN = 3
    DATA = 4
    POLL = 5
    READ = 6
    LOCAL = 7


class ReadableArea(IntEnum):
    MODEL = 0
    LOCAL = 1
    SPARE = 2


class LinkAnswer(NamedTuple):
    command: int
    tag: int
    body: bytes
    status: int


@dataclass(frozen=True)
class LinkLimits:
    window: int
    """Bytes that the device can buffer."""
    halt: float
    """Seconds for which it may do nothing at all."""
    lockstep: bool
    """Whether bytes that arrive while it works are lost."""


class TransferProgress(NamedTuple):
    wanted: int
    erases: int


@dataclass(frozen=True)
class LocalInfo:
    """What firmware has saved in a partition's local area."""

    size: int
    steps: int
    samples: int
    crc: int
    base: str
    """The hash of the model that was running when it was saved."""


def request(command: Command, tag: int, body: bytes = b"") -> bytes:
    return bytes([command, tag]) + body


def data(tag: int, offset: int, chunk: bytes) -> bytes:
    return _DATA.pack(Command.DATA, tag, offset) + chunk


def range_body(
    partition: int, area: ReadableArea, offset: int = 0, size: int = 0, block: int = 0
) -> bytes:
    return _RANGE.pack(offset, size, block, partition, area)


def parse_answer(message: bytes) -> LinkAnswer | None:
    """None for what is no answer, such as the echo of a request."""
    if len(message) < 3 or not message[0] & _ANSWER:
        return None
    return LinkAnswer(message[0] & ~_ANSWER, message[1], message[2:-1], message[-1])


def parse_limits(body: bytes) -> LinkLimits:
    if body and body[0] != VERSION:
        raise LinkError(
            f"the device speaks link version {body[0]}, and this agent knows version {VERSION}. "
            "Upgrade blobtool."
        )
    if len(body) < _LIMITS.size:
        raise garbled("greeting")
    _, flags, window, halt = _LIMITS.unpack_from(body)
    if window < _SMALLEST_WINDOW:
        raise garbled("buffer size")
    return LinkLimits(window, halt / 1000, bool(flags & _LOCKSTEP))


def parse_progress(body: bytes) -> TransferProgress:
    if len(body) < _PROGRESS.size:
        raise garbled("progress")
    return TransferProgress(*_PROGRESS.unpack_from(body))


def parse_local(body: bytes) -> LocalInfo:
    if len(body) < _LOCAL.size:
        raise garbled("description of its local area")
    size, steps, samples, crc, base = _LOCAL.unpack_from(body)
    return LocalInfo(size, steps, samples, crc, base.hex())
