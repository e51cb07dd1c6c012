"""What a weights-only blob records of a tensor, since it has no graph to say it."""

import struct
from typing import NamedTuple

from blobtool.blob.header import DamagedBlob
from blobtool.blob.records import Record, RecordType, StoredRecord
from blobtool.model import Quantization, Span, Tensor, dtype_code
from blobtool.model.flatbuffer import ABSENT
from blobtool.model.names import dtype_name

_HEAD = struct.Struct("<IHbBiII")


class TensorDescription(NamedTuple):
    tensor: Tensor
    operator: str
    """The first operator that reads it."""


def describe(tensor: Tensor, operator: str, data: bytes) -> Record:
    """Zero points that are all zero are left out, and so are the names of activations."""
    scales = zero_points = b""
    axis = 0
    if (grid := tensor.quantization) and grid.scale.size:
        scales, axis = bytes(grid.scale.of(data)), grid.axis
        zero_points = bytes(grid.zero_point.of(data)) if any(grid.zero_points(data)) else b""
    kind = dtype_code(tensor.dtype), len(tensor.shape)
    counts = len(scales) // 4, len(zero_points) // 8
    head = _HEAD.pack(tensor.index, tensor.subgraph, *kind, axis, *counts)
    shape = struct.pack(f"<{len(tensor.shape)}i", *tensor.shape)
    name, operator = (tensor.name, operator) if tensor.data.size else ("", "")
    words = f"{tensor.layout}\0{operator}".encode()
    return Record(RecordType.TENSOR, name, head + shape + scales + zero_points + words)


def read_description(data: bytes, record: StoredRecord) -> TensorDescription:
    """The tensor's `data` is left empty: the table has it."""
    if record.value.size < _HEAD.size:
        raise DamagedBlob("a tensor's record is incomplete")
    index, subgraph, code, rank, axis, *counts = _HEAD.unpack_from(data, record.value.offset)
    shape = Span(record.value.offset + _HEAD.size, 4 * rank)
    scales = Span(shape.end, 4 * counts[0])
    zero_points = Span(scales.end, 8 * counts[1])
    if zero_points.end >= record.value.end:
        raise DamagedBlob("a tensor's record is incomplete")
    words = data[zero_points.end : record.value.end].decode(errors="replace")
    layout, _, operator = words.partition("\0")
    grid = Quantization(scales, zero_points, ABSENT, ABSENT, axis) if scales.size else None
    extents = struct.unpack(f"<{rank}i", shape.of(data))
    tensor = Tensor(subgraph, index, record.name, dtype_name(code), extents, ABSENT, grid, layout)
    return TensorDescription(tensor, operator)
