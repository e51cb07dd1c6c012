"""Hashes that say whether two models fit the same firmware. docs/formats/blob.md defines them.

The hash of inputs and outputs leaves out their scales, which change with most integer fine-tunes,
and which firmware reads from the model. The graph hash leaves out names, buffer numbers and
operator versions, which change between exports. It includes tensor numbers, by which a .wof is
indexed.
"""

import hashlib
import struct
from collections.abc import Iterable, Iterator, Sequence

from blobtool.model import schema
from blobtool.model.flatbuffer import Bytes, Table
from blobtool.model.names import dtype_code
from blobtool.model.parts import Model, Operator, Tensor
from blobtool.model.roles import structural

_Item = Bytes | str | tuple[int, ...]


def graph_hash(model: Model) -> str:
    """Covers structure and the shape, axis and padding constants: no names, weights or scales."""
    return _digest(_graph_items(model))


def quantization_hash(tensors: Iterable[Tensor], data: Bytes) -> str:
    """Covers the scales, zero points and axes of these tensors, whose spans are in `data`."""
    items: list[_Item] = ["quantization"]
    for tensor in sorted(tensors, key=lambda tensor: tensor.place):
        if (grid := tensor.quantization) and grid.scale.size:
            zero_points = grid.zero_points(data)
            items += [(*tensor.place, grid.axis), grid.scale.of(data)]
            items.append(zero_points if any(zero_points) else ())
    return _digest(items)


def io_hash(model: Model) -> str:
    return ports_hash(model.inputs, model.outputs)


def ports_hash(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> str:
    """Covers the order, types and shapes of the inputs and outputs."""
    ports = [(dtype_code(tensor.dtype), *tensor.shape) for tensor in (*inputs, *outputs)]
    return _digest(["io", (len(inputs), len(outputs)), *ports])


def _digest(items: Iterable[_Item]) -> str:
    digest = hashlib.sha256()
    for item in items:
        if isinstance(item, str):
            item = item.encode()
        elif isinstance(item, tuple):
            item = struct.pack(f"<{len(item)}q", *item)
        digest.update(struct.pack("<I", len(item)))
        digest.update(item)
    return digest.hexdigest()


def _graph_items(model: Model) -> Iterator[_Item]:
    yield "graph"
    structure = structural(model)
    root = Table.root(model.data)
    for graph, graph_table in zip(model.subgraphs, root.tables(2), strict=True):
        yield from ((len(graph.tensors), len(graph.operators)), graph.inputs, graph.outputs)
        for tensor, table in zip(graph.tensors, graph_table.tables(0), strict=True):
            yield (dtype_code(tensor.dtype), tensor.is_variable, *tensor.shape)
            fixed = tensor.data.of(model.data) if tensor.place in structure else b""
            root.reader.spend(len(fixed))
            yield fixed
            if sparsity := table.table(6):
                yield from _fields(sparsity, schema.SPARSITY.fields)
        for operator, table in zip(graph.operators, graph_table.tables(3), strict=True):
            yield from _operator_items(operator, table)


def _operator_items(operator: Operator, table: Table) -> Iterator[_Item]:
    yield from (operator.name, operator.inputs, operator.outputs)
    table.reader.spend(operator.custom_options.size + len(operator.name))
    yield operator.custom_options.of(table.reader.data)
    for slot, kinds in (4, schema.OPTIONS), (12, schema.OPTIONS_2):
        if options := table.table(slot):
            yield from _fields(options, kinds.get(table.scalar(slot - 1, "B"), ""))
    yield "end"


def _fields(table: Table, fields: schema.Fields) -> Iterator[_Item]:
    """Each field that is present: its slot, then its value."""
    for slot in (slot for slot, distance in enumerate(table.slots) if distance):
        yield (slot,)
        kind = fields[slot] if slot < len(fields) else "?"
        if isinstance(kind, schema.VectorOfTables):
            for element in table.tables(slot):
                yield from _fields(element, kind.fields)
                yield "end"
        elif isinstance(kind, schema.Union) and (member := table.table(slot)):
            yield from _fields(member, kind.kinds.get(table.scalar(slot - 1, "B"), ""))
        elif isinstance(kind, str):
            yield _value(table, slot, kind)


def _value(table: Table, slot: int, kind: str) -> Bytes:
    if kind in schema.ELEMENT_SIZES:
        span = table.vector(slot, schema.ELEMENT_SIZES[kind])
        table.reader.spend(span.size)
        return span.of(table.reader.data)
    start = table.field(slot)
    return table.reader.data[start : start + schema.SCALAR_SIZES.get(kind, _width(table, slot))]


def _width(table: Table, slot: int) -> int:
    """An unknown field is taken to reach to the next field or multiple of four bytes."""
    own = table.slots[slot]
    return min([4 - own % 4, *(other - own for other in table.slots if other > own)])
