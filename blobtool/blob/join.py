"""Puts weights and a weightless graph together again."""

from collections.abc import Mapping

from blobtool.blob.blob import Blob
from blobtool.blob.header import Form, find_header
from blobtool.blob.whole import emptied_sizes, original_pieces
from blobtool.blob.wof import read_wof_table, table_size
from blobtool.errors import BlobtoolError
from blobtool.layouts import plan_layouts
from blobtool.model import Model, Span, graph_hash, read_model, with_buffers
from blobtool.model.flatbuffer import Bytes
from blobtool.model.parts import Place
from blobtool.model.roles import lacking_data


def join_weights(blob: Blob, graph: bytes) -> bytes:
    """The model with the blob's weights and scales. `graph` may be that of another version."""
    model = read_model(graph)
    stored = {tensor.place: tensor.data.of(blob.data) for tensor in blob.table}
    if graph_hash(model) != blob.graph_hash or stored.keys() - {t.place for t in model.tensors()}:
        raise _other_graph("its structure differs")
    plans = plan_layouts(model, dict(blob.options.layouts), frozenset(stored))
    values = {p: plans[p].undo(data) if p in plans else data for p, data in stored.items()}
    return _with_scales(_with_weights(model, values), blob)


def join_wof(wof: bytes, graph: bytes) -> bytes:
    """The model that onert-micro would run, given this .wof and this graph."""
    model = read_model(graph)
    if len(model.subgraphs) > 1:
        raise BlobtoolError("a .wof cannot describe several subgraphs. Use the whole model.")
    header = find_header(graph)
    sizes = emptied_sizes(model, header) if header and header.form == Form.GRAPH else {}
    tensors, values = model.subgraphs[0].tensors, {}
    for tensor, position in zip(tensors, read_wof_table(wof, len(tensors)), strict=True):
        if not position:
            continue
        size = tensor.data.size or sizes.get(
            tensor.buffer, 0 if tensor.layout else tensor.dense_size
        )
        if not size:
            raise BlobtoolError(
                f"the size of tensor {tensor.index} is unknown. Use the whole model."
            )
        if position < table_size(len(tensors)) or position + size > len(wof):
            raise BlobtoolError(
                f"tensor {tensor.index} lies outside the .wof, which is cut off or for another "
                "graph. Check both files."
            )
        values[tensor.place] = Span(position, size).of(wof)
    joined = _with_weights(model, values)
    if lacking := lacking_data(read_model(joined)):
        raise _other_graph(f"neither file has the data of tensor {lacking[0].index}")
    return joined


def _with_weights(model: Model, values: Mapping[Place, Bytes]) -> bytes:
    buffers: dict[int, Bytes] = {}
    for place, value in values.items():
        index = model.tensor(*place).buffer
        if index == 0 or buffers.setdefault(index, value) != value:
            raise _other_graph(f"its tensor {place[1]} has no buffer of its own")
    if header := find_header(model.data):
        sizes = emptied_sizes(model, header)
        if any(len(buffers.get(index, b"")) != size for index, size in sizes.items()):
            raise _other_graph("it lacks weights that are not given")
        model = read_model(b"".join(original_pieces(model, header, buffers)))
    return with_buffers(model, buffers)


def _with_scales(data: bytes, blob: Blob) -> bytes:
    model = read_model(data)
    theirs = {t.place: t.quantization for t in model.tensors() if t.quantization}
    ours = {t.place: t.quantization for t in blob.quantized if t.quantization}
    if ours.keys() != {place for place, grid in theirs.items() if grid.scale.size}:
        raise _other_graph("other tensors are quantized in it")
    changed = bytearray(data)
    for place, grid in ours.items():
        target = theirs[place]
        zero_points = grid.zero_point.of(blob.data) or bytes(target.zero_point.size)
        wanted = grid.axis, grid.scale.size, len(zero_points)
        if wanted != (target.axis, target.scale.size, target.zero_point.size):
            raise _other_graph(f"its tensor {place[1]} is quantized in another way")
        target.scale.of(changed)[:] = grid.scale.of(blob.data)
        target.zero_point.of(changed)[:] = zero_points
    return bytes(changed)


def _other_graph(cause: str) -> BlobtoolError:
    return BlobtoolError(
        f"the graph does not fit these weights: {cause}. Give the one that was written with them."
    )
