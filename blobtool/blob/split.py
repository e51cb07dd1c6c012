"""The weights-only form, and the weightless graph that goes with it.

New weights under old scales give wrong answers without any error, so the blob carries all scales.
Shape, axis and padding constants stay in the graph, so that the graph alone gives its hash.
"""

from collections.abc import Hashable, Iterable
from dataclasses import replace

from blobtool.blob import wof
from blobtool.blob.descriptions import describe
from blobtool.blob.header import WEIGHTS_ONLY_IDENTIFIER, WOF_OFFSET, Flags, Form, Header
from blobtool.blob.options import PackOptions
from blobtool.blob.records import write_records
from blobtool.blob.table import ENTRY, WeightBytes, lay_out, write_table
from blobtool.blob.whole import write_graph
from blobtool.errors import BlobtoolError
from blobtool.layouts import Reordering, plan_layouts
from blobtool.model import Model, Tensor, constants, first_users, graph_hash, structural, trainable
from blobtool.model.flatbuffer import round_up
from blobtool.model.parts import Place
from blobtool.model.reader import COMPRESSION_METADATA


def write_weights_only(model: Model, options: PackOptions, records: bytes) -> bytes:
    if COMPRESSION_METADATA in model.metadata:
        raise BlobtoolError(
            "the model is compressed with TFLite Micro's lookup tables, which a weights-only blob "
            "cannot carry. Pack it without --weights-only."
        )
    tensors, declared = constants(model), trainable(model)
    plans = plan_layouts(model, dict(options.layouts), frozenset(t.place for t in tensors))
    keys = [(tensor.data, plans.get(tensor.place)) for tensor in tensors]
    trained = {key for key, t in zip(keys, tensors, strict=True) if t.place in (declared or ())}
    items: dict[Hashable, WeightBytes] = {}
    for tensor, (span, plan) in zip(tensors, keys, strict=True):
        if (span, plan) not in items:
            data = plan.apply(span.of(model.data)) if plan else span.of(model.data)
            items[span, plan] = WeightBytes(data, tensor.dtype, (span, plan) in trained)

    positions = [0] * _wof_count(model, plans)
    wof_end = WOF_OFFSET + wof.table_size(len(positions))
    table = round_up(wof_end, 16)
    region = lay_out(items, table + ENTRY.size * len(tensors), options)
    offsets = [region.offsets[key] for key in keys]
    for tensor, offset in zip(tensors if positions else [], offsets, strict=False):
        positions[tensor.index] = offset - WOF_OFFSET

    records = _descriptions(model, plans) + records
    flags = Flags.DECLARES_TRAINABLE * (declared is not None)
    sizes = region.span.offset - table, region.span.size, len(records), 0
    header = Header(Form.WEIGHTS_ONLY, flags, table - wof_end, table, len(tensors), *sizes)
    front = model.data[4:8] + WEIGHTS_ONLY_IDENTIFIER + header.to_bytes()
    front = (front + bytes.fromhex(graph_hash(model))).ljust(WOF_OFFSET, b"\0")
    front = (front + wof.write_wof_table(positions)).ljust(table, b"\0")
    entries = write_table(tensors, offsets, region.span.offset, declared or ())
    return b"".join([front, entries, *region.pieces, records])


def _wof_count(model: Model, plans: dict[Place, Reordering]) -> int:
    """0, which no graph fits, wherever onert-micro would silently read the wrong weights."""
    count = len(model.subgraphs[0].tensors)
    return 0 if plans or len(model.subgraphs) > 1 or count > wof.MAX_TENSORS else count


def _descriptions(model: Model, plans: dict[Place, Reordering]) -> bytes:
    users = {place: operator.name for place, operator in first_users(model).items()}
    records = []
    for tensor in model.tensors():
        if plan := plans.get(tensor.place):
            tensor = replace(tensor, layout=plan.tag)
        if tensor.data.size or (tensor.quantization and tensor.quantization.scale.size):
            records.append(describe(tensor, users.get(tensor.place, ""), model.data))
    return write_records(records)


def without_weights(model: Model, tensors: Iterable[Tensor] | None) -> bytes:
    """A buffer is emptied only if all the tensors that share it are to go."""
    stored = constants(model)
    if tensors is None:
        staying = structural(model)
    else:
        staying = frozenset(t.place for t in stored) - {tensor.place for tensor in tensors}
    needed = {tensor.data for tensor in stored if tensor.place in staying}
    needed |= set(model.metadata.values())
    return write_graph(model, {tensor.buffer for tensor in stored if tensor.data not in needed})
