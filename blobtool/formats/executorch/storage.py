"""What .pte and .ptd files share: a flatbuffer, followed by segments that hold the bulk data."""

import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from blobtool.formats.graph import Graph
from blobtool.model.flatbuffer import ABSENT, Bytes, DamagedModel, Span, Table
from blobtool.model.names import foreign_dtype
from blobtool.model.parts import Place, Tensor
from blobtool.model.reader import MAX_RANK, MAX_TENSORS, require_within

_TYPES = {
    0: "uint8", 1: "int8", 2: "int16", 3: "int32", 4: "int64", 5: "float16", 6: "float32",
    7: "float64", 11: "bool", 12: "int8", 13: "uint8", 14: "int32", 15: "bfloat16",
    23: "float8_e5m2", 24: "float8_e4m3fn", 27: "uint16", 28: "uint32", 29: "uint64",
}  # fmt: skip

_Item = TypeVar("_Item")

_DATA_HEADER = struct.Struct("<8x4s4xQQQQ")
_SEGMENT_OFFSET, _SEGMENT_SIZE = 0, 1
_KEY, _SEGMENT_INDEX, _LAYOUT = 0, 1, 2
_DATA_SEGMENTS, _DATA_ENTRIES = 1, 2
_LAYOUT_TYPE, _LAYOUT_SIZES, _LAYOUT_ORDER = 0, 1, 2


def item(items: Sequence[_Item], index: int, what: str) -> _Item:
    if not 0 <= index < len(items):
        raise DamagedModel(f"it refers to {what} {index}, but has only {len(items)}")
    return items[index]


def part(whole: Span, offset: int, size: int, what: str) -> Span:
    """The bytes at `offset` in `whole`, which must have them all."""
    if offset + size > whole.size:
        raise DamagedModel(
            f"{what} ends at byte {whole.offset + offset + size:,}, "
            f"but there is room only up to byte {whole.end:,}"
        )
    return Span(whole.offset + offset, size)


def read_segments(root: Table, slot: int, base: int) -> list[Span]:
    """`base` is where the first segment starts."""
    file = Span(0, len(root.reader.data))
    extents = (
        (s.scalar(_SEGMENT_OFFSET, "Q"), s.scalar(_SEGMENT_SIZE, "Q")) for s in root.tables(slot)
    )
    return [part(file, base + at, size, "a segment") if size else ABSENT for at, size in extents]


def named_segment(entry: Table, segments: list[Span]) -> tuple[str, Span]:
    return entry.string(_KEY), item(segments, entry.scalar(_SEGMENT_INDEX, "I"), "segment")


def described(table: Table, slots: tuple[int, int, int], place: Place, name: str) -> Tensor:
    """A tensor without data, from the slots of its type, its sizes and its order of dimensions.

    The shape is in the order of memory, so a channels-last image has its channels last.
    """
    type_slot, sizes_slot, order_slot = slots
    require_within(table.count(sizes_slot), MAX_RANK, "dimensions in one tensor")
    shape, order = table.numbers(sizes_slot), table.numbers(order_slot, "B")
    if sorted(order) == list(range(len(shape))):
        shape = tuple(shape[axis] for axis in order)
    code = table.scalar(type_slot, "b")
    return Tensor(*place, name, _TYPES.get(code) or foreign_dtype(code), shape, ABSENT, None)


def with_data(tensor: Tensor, room: Span, offset: int = 0) -> Tensor:
    return replace(tensor, data=part(room, offset, tensor.dense_size, f"the tensor {tensor.name}"))


def opaque(place: Place, name: str, data: Span) -> Tensor:
    """Bytes whose structure only a backend knows."""
    return Tensor(*place, name, "uint8", (data.size,), data, None)


def read_data_file(data: Bytes) -> Graph:
    """A program asks a .ptd for tensors by name. So those are given as its inputs, by name."""
    file = Span(0, len(data))
    magic, *sections = _DATA_HEADER.unpack(part(file, 0, _DATA_HEADER.size, "its header").of(data))
    if magic != b"FH01":
        raise DamagedModel("its header is missing")
    flatbuffer_offset, flatbuffer_size, base, _ = sections
    part(file, flatbuffer_offset, flatbuffer_size, "its list of tensors")
    root = Table.root(data)
    require_within(root.count(_DATA_ENTRIES), MAX_TENSORS, "tensors")
    segments, tensors = read_segments(root, _DATA_SEGMENTS, base), []
    for index, entry in enumerate(root.tables(_DATA_ENTRIES)):
        name, span = named_segment(entry, segments)
        tensor = opaque((0, index), name, span)
        if layout := entry.table(_LAYOUT):
            slots = _LAYOUT_TYPE, _LAYOUT_SIZES, _LAYOUT_ORDER
            tensor = with_data(described(layout, slots, (0, index), name), span)
        tensors.append(tensor)
    by_name = tuple(sorted(tensors, key=lambda tensor: tensor.name))
    return Graph("executorch-data", by_name, (), (), tuple(t for t in tensors if t.data.size))
