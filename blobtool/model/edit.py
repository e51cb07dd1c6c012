"""Changes a model's buffers and metadata, and leaves all else as it is.

Offsets only point forward. So a new root table and new vectors go in front of the old flatbuffer,
which they point into, and which moves as one piece. Fields of newer schemas survive that.
"""

import struct
from collections.abc import Mapping

from blobtool.model.archive import find_archive, moved_archive
from blobtool.model.flatbuffer import Bytes, Table, round_up
from blobtool.model.links import ABSOLUTE, survey
from blobtool.model.parts import Model
from blobtool.model.reader import read_model

_BUFFERS, _METADATA = 4, 6


def with_metadata(data: bytes, name: str, value: bytes) -> bytes:
    """A plain model (not a blob) with a Metadata entry added, or with its value replaced."""
    model = read_model(data)
    for entry in Table.root(data).tables(_METADATA):
        if entry.string(0) == name and _is_private(model, index := entry.scalar(1, "I")):
            return with_buffers(model, {index: value})
    index = max(len(model.buffers), 1)  # Buffer 0 must stay empty.
    return _rebuilt(model, {index: value}, (name, index))


def with_buffers(model: Model, values: Mapping[int, Bytes]) -> bytes:
    """A plain model with other data in some buffers, which are given by index and may be new."""
    sizes = {index: buffer.data.size for index, buffer in enumerate(model.buffers)}
    if any(sizes.get(index) != len(value) for index, value in values.items()):
        return _rebuilt(model, values, None)
    changed = bytearray(model.data)
    for index, value in values.items():
        model.buffers[index].data.of(changed)[:] = value
    return bytes(changed)


def _is_private(model: Model, buffer: int) -> bool:
    return buffer > 0 and all(tensor.buffer != buffer for tensor in model.tensors())


class _NewPrefix:
    """The new first bytes of a model."""

    def __init__(self, identifier: bytes) -> None:
        self.bytes = bytearray(bytes(4) + identifier)
        self._into_old: dict[int, int] = {}

    def table(self, source: int, slots: list[int]) -> dict[int, int]:
        """Add a table of four-byte fields. Returns their positions by slot."""
        distances = [4 + 4 * slots.index(s) if s in slots else 0 for s in range(max(slots) + 1)]
        vtable = self._pad(4, 0)
        size = 4 + 4 * len(slots)
        self.bytes += struct.pack(
            f"<{len(distances) + 2}H", 4 + 2 * len(distances), size, *distances
        )
        start = self._pad(4, 0)
        self.set(source, start - source)
        self.bytes += struct.pack("<i", start - vtable) + bytes(size - 4)
        return {slot: start + distances[slot] for slot in slots}

    def vector(self, source: int, count: int, content: Bytes) -> int:
        """Add a vector. Returns the position of its first element."""
        start = self._pad(16, 4)
        self.set(source, start - source)
        self.bytes += struct.pack("<I", count) + content
        return start + 4

    def set(self, position: int, value: int) -> None:
        struct.pack_into("<I", self.bytes, position, value)

    def point_into_old(self, source: int, old_position: int) -> None:
        self._into_old[source] = old_position

    def finish(self) -> int:
        """Returns how far the old bytes move, which follow from their byte 8 on."""
        distance = self._pad(16, 8) - 8
        for source, old_position in self._into_old.items():
            self.set(source, old_position + distance - source)
        return distance

    def _pad(self, unit: int, ahead: int) -> int:
        self.bytes += bytes(round_up(len(self.bytes) + ahead, unit) - ahead - len(self.bytes))
        return len(self.bytes)


def _rebuilt(model: Model, values: Mapping[int, Bytes], entry: tuple[str, int] | None) -> bytes:
    root, front = Table.root(model.data), _NewPrefix(model.data[4:8])
    present = {slot for slot, distance in enumerate(root.slots) if distance}
    replaced = {_BUFFERS, _METADATA} if entry else {_BUFFERS}
    fields = front.table(0, sorted(present | replaced))
    for slot in present - replaced:
        _copy_root_field(model, root, slot, front, fields[slot])
    count = max(len(model.buffers), max(values) + 1)
    first = front.vector(fields[_BUFFERS], count, bytes(4 * count))
    for index in range(count):
        if index in values or index >= len(model.buffers):
            value = values.get(index, b"")
            front.vector(front.table(first + 4 * index, [0])[0], len(value), value)
        else:
            front.point_into_old(first + 4 * index, model.buffers[index].table.position)
    if entry:
        _add_entry(root, front, fields[_METADATA], *entry)
    distance = front.finish()
    return b"".join([front.bytes, memoryview(_moved(model, distance))[8:]])


def _copy_root_field(
    model: Model, root: Table, slot: int, front: _NewPrefix, position: int
) -> None:
    value = root.scalar(slot, "I")
    target = root.field(slot) + value
    # Every field but the version is an offset so far. A newer one is, if it can be.
    if slot > 0 and value and value % 4 == 0 and target < len(model.data):
        front.point_into_old(position, target)
    else:
        front.set(position, value)


def _add_entry(root: Table, front: _NewPrefix, source: int, name: str, buffer: int) -> None:
    others = [entry for entry in root.tables(_METADATA) if entry.string(0) != name]
    first = front.vector(source, len(others) + 1, bytes(4 * len(others) + 4))
    for number, other in enumerate(others):
        front.point_into_old(first + 4 * number, other.position)
    fields = front.table(first + 4 * len(others), [0, 1])
    front.set(fields[1], buffer)
    front.vector(fields[0], len(name.encode()), name.encode() + b"\0")


def _moved(model: Model, distance: int) -> bytearray:
    """The old bytes, with the offsets that count from the start of the file corrected."""
    moved = bytearray(model.data)
    fields = {source: target for source, target, kind in survey(model).links if kind is ABSOLUTE}
    fields |= {b.table.field(1): b.data.offset for b in model.buffers if b.is_outside}
    for position, target in fields.items():
        struct.pack_into("<Q", moved, position, target + distance)
    if (archive := find_archive(moved)) and archive.is_absolute:
        moved[archive.start :] = moved_archive(moved[archive.start :], distance)
    return moved
