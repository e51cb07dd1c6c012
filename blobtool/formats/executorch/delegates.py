"""Reads the payloads of ExecuTorch's delegates: XNNPACK's graph, and Ethos-U's list of blocks.

The payload of any other backend is one tensor of bytes, which patches search for numbers.
"""

import struct
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from blobtool.formats.executorch.storage import item, opaque, part
from blobtool.formats.graph import Node
from blobtool.model.flatbuffer import ABSENT, Bytes, DamagedModel, Span, Table, round_up
from blobtool.model.names import foreign_dtype
from blobtool.model.parts import Place, Quantization, Tensor
from blobtool.model.reader import MAX_RANK, require_within


class Payload(NamedTuple):
    file: Bytes
    span: Span
    named: Mapping[str, Span]
    """The program's named data, where a backend may keep its weights."""
    first_place: Place

    def place(self, number: int) -> Place:
        return self.first_place[0], self.first_place[1] + number


@dataclass
class DelegateGraph:
    tensors: list[Tensor] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    """The method numbers them."""
    external: list[str] = field(default_factory=list)

    def named_data(self, payload: Payload, key: str) -> Span:
        if key not in payload.named:
            self.external.append(key)
        return payload.named.get(key, ABSENT)


def read_delegate(backend: str, payload: Payload) -> DelegateGraph:
    start = bytes(payload.span.of(payload.file)[:16])
    if backend == "XnnpackBackend" and start[4:8] == b"XH00":
        return _XnnpackGraph(payload).contents
    if start == b"vela_bin_stream\0":
        found = _vela_blocks(payload)
    else:
        found = DelegateGraph([opaque(payload.first_place, backend, payload.span)])
    found.nodes.append(Node(0, 0, backend, tuple(found.tensors), (), is_custom=True))
    return found


_VELA_BLOCK = struct.Struct("<16sIB11x")


def _vela_blocks(payload: Payload) -> DelegateGraph:
    """A block has a name, and holds either its data or the key of a segment with that data."""
    found, blocks, position = DelegateGraph(), {}, 0
    while position < payload.span.size:
        head = part(payload.span, position, _VELA_BLOCK.size, "an Ethos-U block")
        name, size, is_key = _VELA_BLOCK.unpack(head.of(payload.file))
        data = part(payload.span, position + head.size, size, "an Ethos-U block")
        if is_key:
            data = found.named_data(payload, str(data.of(payload.file), "ascii", "replace"))
        blocks[name.rstrip(b"\0")] = data
        position += head.size + round_up(size, 16)
    for number, name in enumerate(("cmd_data", "weight_data")):
        found.tensors.append(opaque(payload.place(number), name, blocks.get(name.encode(), ABSENT)))
    return found


_XNN_HEADER = struct.Struct("<10xIIIQ")
# The slots of XNNGraph and XNNTensorValue, and the members of the unions, in XNNPACK's schema.fbs
_XNN_NODES, _XNN_VALUES, _XNN_CONSTANTS = 1, 2, 8
_XNN_TYPE, _XNN_DIMS, _XNN_CONSTANT_INDEX, _XNN_ID = 0, 2, 3, 6
_QUANTIZED_VALUE, _PER_CHANNEL, _PER_TENSOR = 2, 1, 2
_XNN_TYPES = {
    1: "float32", 2: "float16", 3: "int8", 4: "uint8", 5: "int32", 6: "int8", 7: "int32",
    8: "uint4", 9: "int8", 10: "uint4", 11: "int8", 12: "int32", 13: "float32", 14: "bfloat16",
}  # fmt: skip
_XNN_OPERATORS = """
    Add FullyConnected Softmax Sigmoid StaticTranspose Clamp Conv2d Div StaticResizeBilinear2D
    StaticConstantPad AvgPooling2d Minimum DepthwiseConv2d MaxPooling2d Multiply Subtract Floor
    Convert GlobalAvgPooling2d StaticReshape ArgMaxPooling2d SquareRoot Ceiling Hardswish LeakyReLU
    Maximum Negate Square ELU Abs PReLU Concatenate2 Concatenate3 Concatenate4 StaticSlice
    ScaledDotProductAttention BatchMatrixMultiply Concatenate5 ConvTranspose2d ReciprocalSquareRoot
    Log Gelu Tanh Exp Sin Copy Cos ApproxGelu
"""
_XNN_NAMES = dict(enumerate(_XNN_OPERATORS.split(), start=1))
_XNN_OPERANDS = {
    "FullyConnected": range(4),
    **dict.fromkeys(("Conv2d", "DepthwiseConv2d", "ConvTranspose2d"), range(15, 19)),
    **dict.fromkeys(("Add", "Subtract", "Multiply", "Div", "Minimum", "Maximum"), range(3)),
    **dict.fromkeys(("PReLU", "BatchMatrixMultiply"), range(3)),
}
"""For the operators that may have weights: the slots of their inputs, and last of their output."""


class _XnnpackGraph:
    """A flatbuffer of its own inside the payload, so its positions count from its own start."""

    def __init__(self, payload: Payload) -> None:
        header = part(payload.span, 0, _XNN_HEADER.size, "an XNNPACK header")
        extents = _XNN_HEADER.unpack(header.of(payload.file))
        self._payload, self.contents = payload, DelegateGraph()
        self._graph = part(payload.span, extents[0], extents[1], "an XNNPACK graph")
        self._inline = part(payload.span, extents[2], extents[3], "an XNNPACK graph's data")
        root = Table.root(self._graph.of(payload.file))
        self._constants = root.tables(_XNN_CONSTANTS)
        self._by_id: dict[int, Tensor] = {}
        for value in root.tables(_XNN_VALUES):
            self._add_value(value)
        self.contents.nodes = [self._node(node) for node in root.tables(_XNN_NODES)]

    def _add_value(self, value: Table) -> None:
        table, grid = value.table(1), None
        if table and value.scalar(0, "B") == _QUANTIZED_VALUE:
            grid = self._quantization(table.scalar(1, "B"), table.table(2))
            table = table.table(0)
        if table is None:
            raise DamagedModel("an XNNPACK value is empty")
        require_within(table.count(_XNN_DIMS), MAX_RANK, "dimensions in one tensor")
        place, code = self._payload.place(len(self.contents.tensors)), table.scalar(_XNN_TYPE, "h")
        dtype, shape = _XNN_TYPES.get(code) or foreign_dtype(code), table.numbers(_XNN_DIMS, "I")
        data = self._constant(table.scalar(_XNN_CONSTANT_INDEX, "I"))
        tensor = Tensor(*place, f"xnnpack.value{place[1]}", dtype, shape, data, grid)
        if 0 < data.size < tensor.dense_size:
            tensor = replace(tensor, layout="compressed")
        self.contents.tensors.append(tensor)
        self._by_id[table.scalar(_XNN_ID, "I")] = tensor

    def _constant(self, index: int) -> Span:
        if not index:
            return ABSENT
        entry = item(self._constants, index, "XNNPACK constant")
        if key := entry.string(2):
            return self.contents.named_data(self._payload, key)
        return part(self._inline, entry.scalar(0, "Q"), entry.scalar(1, "Q"), "an XNNPACK constant")

    def _quantization(self, kind: int, table: Table | None) -> Quantization | None:
        """Scales for groups of weights are left out, since they are not float32."""
        if table and kind == _PER_TENSOR and table.field(0):
            table.scalar(0, "f")  # Refuses a field that lies outside the graph.
            scale = Span(self._graph.offset + table.field(0), 4)
            return Quantization(scale, ABSENT, ABSENT, ABSENT, 0, (table.scalar(1, "i"),))
        if table and kind == _PER_CHANNEL:
            inline, apart = table.vector(0, 4), self._constant(table.scalar(2, "I"))
            scale = Span(self._graph.offset + inline.offset, inline.size)
            scale = Span(apart.offset, apart.size // 4 * 4) if apart.size else scale
            return Quantization(scale, ABSENT, ABSENT, ABSENT, table.scalar(1, "i"))
        return None

    def _node(self, node: Table) -> Node:
        kind, table = node.scalar(0, "B"), node.table(1)
        name = _XNN_NAMES.get(kind, f"OPERATOR_{kind}")
        ids = [table.scalar(slot, "I") for slot in _XNN_OPERANDS.get(name, ())] if table else []
        inputs, outputs = (
            tuple(self._by_id[each] for each in group if each in self._by_id)
            for group in (ids[:-1], ids[-1:])
        )
        return Node(0, 0, name, inputs, outputs, delegate="XnnpackBackend")
