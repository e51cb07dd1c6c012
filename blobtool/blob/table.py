"""The tensor table, and the region of weights that it describes.

Entries count from the start of the weights, and point at no scales or shapes, so a longer graph
leaves the table as it is. There is an entry for each tensor, not each buffer: converters merge
equal constants, so training can change which tensors share a buffer, but firmware is compiled
against the entries' numbers.
"""

import struct
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from blobtool.blob.header import DamagedBlob, Header, require_size
from blobtool.blob.options import PackOptions
from blobtool.model import Span, Tensor, dtype_bits, dtype_code
from blobtool.model.flatbuffer import Bytes, round_up
from blobtool.model.names import dtype_name
from blobtool.model.parts import Place

ENTRY = struct.Struct("<IIHbB")
_TRAINABLE = 1
_LENGTH_SIZE = 4


class WeightBytes(NamedTuple):
    """One run of bytes in the region, which several tensors may share."""

    data: Bytes
    dtype: str = "uint8"
    is_trainable: bool = False


@dataclass(frozen=True)
class WeightsRegion:
    span: Span
    offsets: Mapping[Hashable, int]
    """Each item's position in the blob."""
    pieces: list[Bytes]
    """All bytes from the end of the table's content to the end of the region."""


def lay_out(
    items: Mapping[Hashable, WeightBytes], table_end: int, options: PackOptions
) -> WeightsRegion:
    """Each item is aligned and follows its length, which makes it a flatbuffer vector."""
    start = round_up(table_end + _LENGTH_SIZE, max(options.align, 16))
    apart = [key for key, item in items.items() if options.sector and item.is_trainable]
    order = [key for key, item in items.items() if not (options.sector and item.is_trainable)]
    offsets, lengths, position = {}, [], table_end
    for key in order + apart:
        data, dtype, _ = items[key]
        unit = max(options.align, min(dtype_bits(dtype) // 8, 8))
        if apart and key == apart[0]:
            unit = max(unit, options.sector)
        offsets[key] = max(start, round_up(position + _LENGTH_SIZE, unit))
        lengths.append(offsets[key] - position)
        position = offsets[key] + len(data)
    end = max(start, round_up(position, options.sector if apart else 16))
    require_size(end)
    pieces: list[Bytes] = []
    for key, gap in zip(offsets, lengths, strict=True):
        pieces += [struct.pack("<I", len(items[key].data)).rjust(gap, b"\0"), items[key].data]
    return WeightsRegion(Span(start, end - start), offsets, [*pieces, bytes(end - position)])


def write_table(
    tensors: Sequence[Tensor], offsets: Iterable[int], start: int, trainable: Collection[Place]
) -> bytes:
    """`offsets` are the tensors' positions in the blob, and `start` is the region's."""
    return b"".join(
        ENTRY.pack(offset - start, t.index, t.subgraph, dtype_code(t.dtype), t.place in trainable)
        for t, offset in zip(tensors, offsets, strict=True)
    )


class Entry(NamedTuple):
    place: Place
    dtype: str
    data: Span
    is_trainable: bool


def read_table(data: bytes, header: Header) -> list[Entry]:
    section, region = Span(header.table, header.count * ENTRY.size), header.weights
    if section.size > header.table_size:
        raise DamagedBlob("its table reaches into its weights")
    entries = []
    for offset, index, subgraph, code, flags in ENTRY.iter_unpack(section.of(data)):
        start = region.offset + offset
        size = int.from_bytes(data[start - _LENGTH_SIZE : start], "little")
        if not size or start + size > region.end:
            raise DamagedBlob(f"tensor {index} lies outside its weights")
        is_trainable = bool(flags & _TRAINABLE)
        entries.append(Entry((subgraph, index), dtype_name(code), Span(start, size), is_trainable))
    if sum(span.size for span in {entry.data for entry in entries}) > region.size:
        raise DamagedBlob("its tensors overlap")
    return entries
