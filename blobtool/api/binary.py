"""The fleet protocol, for devices that speak no JSON. docs/formats/fleet.md specifies the bytes.

Requests are read into the shapes of the JSON routes, so that the service treats both alike.
"""

import struct
import zlib
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from blobtool.api.updates import Enrolment, Poll, Status
from blobtool.errors import BlobtoolError
from blobtool.update import parse_report

VERSION = 1
_CRC_SIZE = 4
_TRAINED = struct.Struct("<4I32s")
_METRIC = struct.Struct("<32sfB")
_MOST_FIELDS = 256


class _FieldTag(IntEnum):
    SECRET = 1
    NAME = 2
    ACTIVE = 3
    REPORT = 4
    ATTRIBUTES = 5
    PROGRESS = 6
    METRIC = 7
    TRAINED = 8


class _AnswerKind(IntEnum):
    IDLE = 0
    OFFER = 1
    TOKEN = 2
    SEND_REPORT = 3


class MalformedRequest(BlobtoolError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"the request {problem}. See the fleet protocol's page for its format.")


class DownloadProgress(NamedTuple):
    attempt: int
    offset: int
    code: int
    """The receiver's status for the update so far."""


class Metric(NamedTuple):
    sha256: str
    partition: int
    name: str
    value: float


@dataclass(frozen=True)
class PollRequest:
    status: Status | None
    active: str | None
    """Without a status, the first partition's confirmed model."""
    progress: DownloadProgress | None
    metrics: list[Metric]

    @property
    def is_idle(self) -> bool:
        return not (self.status or self.progress or self.metrics)


class TrainedWeights(NamedTuple):
    data: bytes
    base: str
    steps: int
    samples: int
    is_whole: bool
    """False if the device saved other weights while it was sending these."""


def read_enrolment(body: bytes) -> Enrolment:
    fields = dict(_fields(body))
    if len(secret := fields.get(_FieldTag.SECRET, b"")) != 16 or _FieldTag.NAME not in fields:
        raise MalformedRequest("needs a name and a secret of 16 bytes")
    return Enrolment(name=_text(fields[_FieldTag.NAME]), secret=secret.hex())


def read_poll(body: bytes) -> PollRequest:
    listed = _fields(body)
    fields, status, progress = dict(listed), None, None
    if _FieldTag.REPORT in fields:
        report = parse_report(fields[_FieldTag.REPORT])
        lines = _text(fields.get(_FieldTag.ATTRIBUTES, b"")).splitlines()
        pairs = (line.partition("=") for line in lines if line.strip())
        attributes = {key.strip(): value.strip() for key, _, value in pairs}
        status = Status(abilities=report.abilities, attributes=attributes, board=report.device_id)
    elif _FieldTag.ACTIVE not in fields or len(fields[_FieldTag.ACTIVE]) not in (0, 32):
        raise MalformedRequest("needs a report, or the active model's hash")
    if _FieldTag.PROGRESS in fields:
        progress = DownloadProgress(*_unpack(struct.Struct("<3I"), fields[_FieldTag.PROGRESS]))
    metrics = [_metric(value) for tag, value in listed if tag == _FieldTag.METRIC]
    return PollRequest(status, fields.get(_FieldTag.ACTIVE, b"").hex() or None, progress, metrics)


def read_trained(body: bytes) -> TrainedWeights:
    end = 4 + int.from_bytes(body[2:4], "little") + _CRC_SIZE
    head = dict(_fields(body[:end])).get(_FieldTag.TRAINED, b"")
    size, steps, samples, crc, base = _unpack(_TRAINED, head)
    data = body[end:]
    is_whole = (len(data), zlib.crc32(data)) == (size, crc)
    return TrainedWeights(data, base.hex(), steps, samples, is_whole)


def poll_answer(poll: Poll) -> bytes:
    if (offer := poll.update) is None:
        return _answer(_AnswerKind.IDLE, poll.poll_after)
    # The device puts the path after the address that it knows, which may have its own prefix.
    path = urlsplit(offer.url).path
    path = path[path.rindex("/v1/") :]
    model = bytes.fromhex(offer.sha256) if offer.action == "install" else b""
    facts = struct.pack("<2I8s", offer.attempt, offer.size, model)
    return _answer(_AnswerKind.OFFER, poll.poll_after, facts + path.encode() + b"\0")


def token_answer(token: str) -> bytes:
    return _answer(_AnswerKind.TOKEN, 0, token.encode() + b"\0")


def send_report_answer() -> bytes:
    return _answer(_AnswerKind.SEND_REPORT, 0)


def _answer(kind: _AnswerKind, seconds: int, rest: bytes = b"") -> bytes:
    body = struct.pack("<2B2xI", VERSION, kind, min(seconds, 2**32 - 1)) + rest
    return body + zlib.crc32(body).to_bytes(_CRC_SIZE, "little")


def _fields(body: bytes) -> list[tuple[int, bytes]]:
    if body[:1] != bytes([VERSION]):
        raise MalformedRequest(f"is not of version {VERSION}, the one that this service reads")
    body, crc = body[:-_CRC_SIZE], int.from_bytes(body[-_CRC_SIZE:], "little")
    if not body or zlib.crc32(body) != crc:
        raise MalformedRequest("does not have its CRC")
    fields: list[tuple[int, bytes]] = []
    at = 1
    while at < len(body):
        end = at + 3 + int.from_bytes(body[at + 1 : at + 3], "little")
        if end > len(body) or len(fields) == _MOST_FIELDS:
            raise MalformedRequest(f"has a field that is cut short, or over {_MOST_FIELDS} fields")
        fields.append((body[at], body[at + 3 : end]))
        at = end
    return fields


def _unpack(layout: struct.Struct, value: bytes) -> tuple[Any, ...]:
    if len(value) < layout.size:
        raise MalformedRequest("has a field that is missing or too short")
    return layout.unpack_from(value)


def _text(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise MalformedRequest("has text that is not UTF-8") from None


def _metric(value: bytes) -> Metric:
    sha256, mean, partition = _unpack(_METRIC, value)
    name = value[_METRIC.size :].decode(errors="replace")
    return Metric(sha256.hex(), partition, name, float(f"{mean:.7g}"))
