"""A flatbuffer reader that checks every position before it reads."""

import struct
from dataclasses import dataclass
from typing import Any, NamedTuple

from blobtool.errors import BlobtoolError

Bytes = bytes | bytearray | memoryview

_U32 = struct.Struct("<I")
_I32 = struct.Struct("<i")
_U16 = struct.Struct("<H")
_SCALARS = {kind: struct.Struct("<" + kind) for kind in "?bBhHiIlLqQfd"}

MAX_SLOTS = 256
"""No table of a model has more than 20 fields."""


class Span(NamedTuple):
    """A run of bytes."""

    offset: int
    size: int

    @property
    def end(self) -> int:
        return self.offset + self.size

    def of(self, data: Bytes) -> memoryview:
        """These bytes of `data`, without a copy."""
        return memoryview(data)[self.offset : self.end]


ABSENT = Span(0, 0)


class DamagedModel(BlobtoolError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"the model is cut off or damaged: {cause}. Export or copy it again.")


class Reader:
    """One flatbuffer. Tables may share parts, so it also bounds how much is read in all."""

    def __init__(self, data: Bytes) -> None:
        self.data = data
        self._last_word = len(data) - 4
        self._allowance = 16 * len(data) + (1 << 20)
        self._vtables: dict[int, tuple[int, ...]] = {}

    def require(self, offset: int, size: int, what: str) -> None:
        if offset < 0 or offset + size > len(self.data):
            raise DamagedModel(
                f"{what} needs bytes {offset:,} to {offset + size:,}, "
                f"but there are only {len(self.data):,}"
            )

    def spend(self, size: int) -> None:
        self._allowance -= size
        if self._allowance < 0:
            raise DamagedModel("its tables refer to the same bytes over and over")

    def follow(self, position: int) -> int:
        """Where the offset at `position` points."""
        if not 0 <= position <= self._last_word:
            self.require(position, 4, "an offset")
        distance: int = _U32.unpack_from(self.data, position)[0]
        if distance < 4 or (position | distance) % 4:
            raise DamagedModel(f"the offset at byte {position:,} is zero or not aligned")
        return position + distance

    def vector(self, position: int, element_size: int) -> Span:
        return Span(position + 4, self.vector_size(position, element_size))

    def vector_size(self, position: int, element_size: int) -> int:
        """The bytes of a vector's elements, which follow its length at `position`."""
        if not 0 <= position <= self._last_word:
            self.require(position, 4, "a vector")
        size: int = _U32.unpack_from(self.data, position)[0] * element_size
        if position + size > self._last_word:
            self.require(position + 4, size, "a vector")
        return size

    def table(self, position: int) -> "Table":
        if not 0 <= position <= self._last_word:
            self.require(position, 4, "a table")
        vtable = position - _I32.unpack_from(self.data, position)[0]
        slots = self._vtables.get(vtable)
        if slots is None:
            slots = self._vtables[vtable] = self._slots(vtable)
        self.spend(64)
        return Table(self, position, vtable, slots)

    def _slots(self, vtable: int) -> tuple[int, ...]:
        self.require(vtable, 4, "a table's list of fields")
        size = _U16.unpack_from(self.data, vtable)[0]
        if size < 4 or size > 4 + 2 * MAX_SLOTS or (size | vtable) % 2:
            raise DamagedModel(f"byte {vtable:,} should start a table's list of fields")
        self.require(vtable, size, "a table's list of fields")
        self.spend(size)
        return struct.unpack_from(f"<{size // 2 - 2}H", self.data, vtable + 4)


@dataclass(slots=True)
class Table:
    """A table. A slot is a field's id in the schema, and `kind` is a `struct` format letter."""

    reader: Reader
    position: int
    vtable: int
    slots: tuple[int, ...]

    @staticmethod
    def root(data: Bytes) -> "Table":
        reader = Reader(data)
        return reader.table(reader.follow(0))

    def field(self, slot: int) -> int:
        """The position of a field, or 0 if it is absent."""
        if slot < len(self.slots) and self.slots[slot]:
            return self.position + self.slots[slot]
        return 0

    def scalar(self, slot: int, kind: str, default: Any = 0) -> Any:
        if slot >= len(self.slots) or not self.slots[slot]:
            return default
        position, layout = self.position + self.slots[slot], _SCALARS[kind]
        if position + layout.size > len(self.reader.data):
            self.reader.require(position, layout.size, "a field")
        return layout.unpack_from(self.reader.data, position)[0]

    def table(self, slot: int) -> "Table | None":
        position = self.field(slot)
        return self.reader.table(self.reader.follow(position)) if position else None

    def vector(self, slot: int, element_size: int = 1) -> Span:
        """Where a vector's elements are. An absent vector is `Span(0, 0)`."""
        offset, size = self._elements(slot, element_size)
        return Span(offset, size) if offset else ABSENT

    def _elements(self, slot: int, element_size: int) -> tuple[int, int]:
        if slot >= len(self.slots) or not self.slots[slot]:
            return 0, 0
        start = self.reader.follow(self.position + self.slots[slot])
        return start + 4, self.reader.vector_size(start, element_size)

    def count(self, slot: int) -> int:
        return self._elements(slot, 1)[1]

    def numbers(self, slot: int, kind: str = "i") -> tuple[Any, ...]:
        width = _SCALARS[kind].size
        offset, size = self._elements(slot, width)
        self.reader.spend(size)
        return struct.unpack_from(f"<{size // width}{kind}", self.reader.data, offset)

    def string(self, slot: int) -> str:
        offset, size = self._elements(slot, 1)
        self.reader.spend(size)
        return str(self.reader.data[offset : offset + size], "utf-8", "replace")

    def tables(self, slot: int) -> list["Table"]:
        span, reader = self.vector(slot, 4), self.reader
        return [reader.table(reader.follow(at)) for at in range(span.offset, span.end, 4)]


def round_up(size: int, unit: int) -> int:
    return size + -size % unit
