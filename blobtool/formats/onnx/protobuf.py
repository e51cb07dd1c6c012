"""Reads protobuf's wire format, and keeps each value's position, which libraries do not tell."""

from collections.abc import Iterator

from blobtool.model.flatbuffer import ABSENT, Bytes, DamagedModel, Span
from blobtool.model.reader import require_within

VARINT, BYTES = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_MAX_FIELDS = 4_000_000


class Message:
    """The fields of one message, by number. Nested messages are read when they are asked for."""

    def __init__(self, data: Bytes, span: Span) -> None:
        self.data = data
        self._numbers: dict[int, list[int]] = {}
        self._spans: dict[int, list[Span]] = {}
        for count, (field, value) in enumerate(fields(data, span), 1):
            if isinstance(value, int):
                self._numbers.setdefault(field, []).append(value)
            else:
                self._spans.setdefault(field, []).append(value)
            if count > _MAX_FIELDS:
                require_within(count, _MAX_FIELDS, "or more fields in one message")

    def has(self, field: int) -> bool:
        return field in self._numbers or field in self._spans

    def number(self, field: int, default: int = 0) -> int:
        return self._numbers.get(field, [default])[-1]

    def numbers(self, field: int) -> Iterator[int]:
        """A repeated integer, whether it is packed or not."""
        yield from self._numbers.get(field, ())
        for span in self.spans(field):
            position = span.offset
            while position < span.end:
                value, position = _varint(self.data, position, span.end)
                yield value

    def spans(self, field: int) -> list[Span]:
        return self._spans.get(field, [])

    def texts(self, field: int) -> list[str]:
        return [str(span.of(self.data), "utf-8", "replace") for span in self.spans(field)]

    def text(self, field: int) -> str:
        return (self.texts(field) or [""])[-1]

    def messages(self, field: int) -> Iterator["Message"]:
        return (Message(self.data, span) for span in self.spans(field))

    def message(self, field: int) -> "Message":
        """An absent message reads as an empty one."""
        return Message(self.data, (self.spans(field) or [ABSENT])[-1])


def fields(data: Bytes, span: Span) -> Iterator[tuple[int, int | Span]]:
    """Each field's number, with its value if it is an integer and else with its span."""
    position, end = span.offset, span.end
    while position < end:
        start = position
        tag, position = _varint(data, position, end)
        field, wire_type = tag >> 3, tag & 7
        if field <= 0 or wire_type not in (VARINT, BYTES, *_FIXED_SIZES):
            raise DamagedModel(f"byte {start:,} should start a field")
        if wire_type in _FIXED_SIZES:
            value = _FIXED_SIZES[wire_type]
        else:
            value, position = _varint(data, position, end)
        if wire_type == VARINT:
            yield field, value
        elif 0 <= value <= end - position:
            yield field, Span(position, value)
            position += value
        else:
            raise DamagedModel(
                f"the field at byte {start:,} needs {value:,} bytes, "
                f"but only {end - position:,} follow"
            )


def _varint(data: Bytes, position: int, end: int) -> tuple[int, int]:
    """A signed 64-bit value, and the position after it."""
    value = shift = 0
    for at in range(position, min(position + 10, end)):
        value |= (data[at] & 127) << shift
        if data[at] < 128:
            return (value + 2**63) % 2**64 - 2**63, at + 1
        shift += 7
    raise DamagedModel(f"the number at byte {position:,} has no end")


def wide_varint(value: int) -> bytes:
    """A 32-bit value in five bytes, however small it is."""
    return bytes([*(value >> shift & 127 | 128 for shift in (0, 7, 14, 21)), value >> 28])
