"""Reads a .tflite or .circle flatbuffer, and refuses one that contradicts itself."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from blobtool.errors import BlobtoolError
from blobtool.model.flatbuffer import ABSENT, Bytes, DamagedModel, Span, Table
from blobtool.model.names import OPERATOR_NAMES, dtype_name
from blobtool.model.parts import Buffer, Model, Operator, Place, Quantization, Subgraph, Tensor

IDENTIFIERS = {b"TFL3": "tflite", b"CIR0": "circle"}
COMPRESSION_METADATA = "COMPRESSION_METADATA"

MAX_SUBGRAPHS = 65_535
MAX_TENSORS = 500_000
"""Over all subgraphs. The same limit holds for operators, and for buffers."""
MAX_RANK = 64

_CUSTOM = 32
_CODE_IN_WIDE_FIELD = 127


class ModelTooLarge(BlobtoolError):
    """The model is past a limit of what is read, and may still be sound."""


class _OperatorCode(NamedTuple):
    name: str
    version: int
    is_custom: bool


def model_format(data: Bytes) -> str | None:
    """The format that the file identifier names: "tflite", "circle" or None."""
    return IDENTIFIERS.get(bytes(data[4:8]))


def read_model(data: bytes) -> Model:
    """Read a model, or a whole blob, which is one."""
    format = model_format(data)
    if format is None:
        raise BlobtoolError("this is not a .tflite or .circle model. Give a model or a whole blob.")
    root = Table.root(data)
    graphs = _subgraph_tables(root)
    buffers = _buffers(root)
    codes = [_code(table, format) for table in root.tables(1)]
    metadata = {entry.string(0): _data(buffers, entry.scalar(1, "I")) for entry in root.tables(6)}
    # TFLite Micro's look-up tables leave a tensor's type alone and shorten its data.
    may_be_short = COMPRESSION_METADATA in metadata
    lookups = (
        _lookup_tables(metadata[COMPRESSION_METADATA].of(data), buffers) if may_be_short else {}
    )
    subgraphs = []
    for number, graph in enumerate(graphs):
        tensors = tuple(
            _sized(_tensor(table, number, index, buffers, format), may_be_short)
            for index, table in enumerate(graph.tables(0))
        )
        if lookups:
            tensors = tuple(replace(t, lookup_table=lookups.get(t.place, ABSENT)) for t in tensors)
        subgraphs.append(_subgraph(graph, number, tensors, codes))
    return Model(format, tuple(subgraphs), metadata, buffers, data)


def _lookup_tables(metadata: Bytes, buffers: Sequence[Buffer]) -> dict[Place, Span]:
    """The metadata is a flatbuffer that pairs tensors with buffers. Another layout gives none."""
    try:
        return {
            (number, pair.scalar(0, "i")): _data(buffers, pair.scalar(1, "I"))
            for number, graph in enumerate(Table.root(metadata).tables(1))
            for pair in graph.tables(0)
        }
    except DamagedModel:
        return {}


def _subgraph_tables(root: Table) -> list[Table]:
    require_within(root.count(2), MAX_SUBGRAPHS, "subgraphs")
    graphs = root.tables(2)
    if not graphs:
        raise DamagedModel("it has no subgraph")
    require_within(sum(graph.count(0) for graph in graphs), MAX_TENSORS, "tensors")
    require_within(sum(graph.count(3) for graph in graphs), MAX_TENSORS, "operators")
    require_within(root.count(4), MAX_TENSORS, "buffers")
    return graphs


def require_within(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ModelTooLarge(
            f"the model has {count:,} {what}, and the limit is {limit:,}. "
            "If it is not damaged, pack it with --raw."
        )


def _buffers(root: Table) -> tuple[Buffer, ...]:
    first = root.vector(4, 4).offset
    buffers = []
    for index, table in enumerate(root.tables(4)):
        inline = table.vector(0)
        outside = None if inline.size else outside_span(table, 1)
        buffers.append(Buffer(outside or inline, outside is not None, first + 4 * index, table))
    if sum(span.size for span in {buffer.data for buffer in buffers}) > len(root.reader.data):
        raise DamagedModel("its buffers overlap")
    return tuple(buffers)


def outside_span(table: Table, slot: int) -> Span | None:
    """The bytes behind the flatbuffer that an offset and a size, from `slot` on, refer to."""
    span = Span(table.scalar(slot, "Q"), table.scalar(slot + 1, "Q"))
    if span.offset <= 1 or not span.size:
        return None
    table.reader.require(span.offset, span.size, "data behind the flatbuffer")
    return span


def _data(buffers: Sequence[Buffer], index: int) -> Span:
    if index >= max(len(buffers), 1):
        raise DamagedModel(f"it refers to buffer {index}, but has only {len(buffers)}")
    return buffers[index].data if buffers else Span(0, 0)


def _code(table: Table, format: str) -> _OperatorCode:
    narrow, wide = table.scalar(0, "b"), table.scalar(3, "i")
    # Circle's own operators are negative, and its old files have only the narrow field.
    code = narrow if format == "circle" and narrow < 0 else max(narrow, wide)
    if code == _CODE_IN_WIDE_FIELD and wide < 0:
        code = wide
    name = table.string(1) if code == _CUSTOM else OPERATOR_NAMES.get(code, f"OPERATOR_{code}")
    return _OperatorCode(name or "CUSTOM", table.scalar(2, "i", 1), code == _CUSTOM)


def _tensor(
    table: Table, subgraph: int, index: int, buffers: Sequence[Buffer], format: str
) -> Tensor:
    require_within(table.count(0), MAX_RANK, "dimensions in one tensor")
    buffer = table.scalar(2, "I")
    is_compressed = format == "circle" and table.scalar(10, "b")
    return Tensor(
        subgraph,
        index,
        name=table.string(3),
        dtype=dtype_name(table.scalar(1, "b")),
        shape=table.numbers(0),
        data=_data(buffers, buffer),
        quantization=_quantization(table.table(4)),
        layout="sparse" if table.field(6) else "compressed" if is_compressed else "",
        buffer=buffer,
        is_variable=table.scalar(5, "?", False),
    )


def _sized(tensor: Tensor, may_be_short: bool) -> Tensor:
    if tensor.layout or not 0 < tensor.data.size < tensor.dense_size:
        return tensor
    if may_be_short:
        return replace(tensor, layout="compressed")
    raise DamagedModel(
        f"tensor {tensor.index} needs {tensor.dense_size:,} bytes for its shape and type, "
        f"but has {tensor.data.size:,}"
    )


def _quantization(table: Table | None) -> Quantization | None:
    if table is None:
        return None
    spans = table.vector(2, 4), table.vector(3, 8), table.vector(0, 4), table.vector(1, 4)
    size = sum(span.size for span in spans)
    table.reader.spend(size)
    return Quantization(*spans, axis=table.scalar(6, "i")) if size else None


def _subgraph(
    graph: Table, number: int, tensors: tuple[Tensor, ...], codes: Sequence[_OperatorCode]
) -> Subgraph:
    def indices(table: Table, slot: int, lowest: int) -> tuple[int, ...]:
        found = table.numbers(slot)
        for index in found:
            if not lowest <= index < len(tensors):
                raise DamagedModel(f"it refers to tensor {index}, but has only {len(tensors)}")
        return found

    def operator(index: int, table: Table) -> Operator:
        if (code := table.scalar(0, "I")) >= len(codes):
            raise DamagedModel(f"it refers to operator code {code}, but has only {len(codes)}")
        name, version, is_custom = codes[code]
        inputs, outputs = indices(table, 1, -1), indices(table, 2, -1)
        custom = outside_span(table, 9) or table.vector(5)
        return Operator(number, index, name, version, inputs, outputs, is_custom, custom, table)

    operators = tuple(operator(index, table) for index, table in enumerate(graph.tables(3)))
    return Subgraph(tensors, operators, indices(graph, 1, 0), indices(graph, 2, 0))
