"""The form that is still a model: header, graph, table, weights, records, and any zip archive.

The runtime must read it in place, and two simpler ways to gather the weights fail at that. With
`Buffer.offset`, TFLite Micro answers NaN and onert crashes. Writing the model again through a
flatbuffer library drops the fields that the library does not know. So the weights are cut out and
appended (relocation.py).

The layout keeps patches small. Weights are in order of first use, so a converter that renumbers
buffers moves none. Keys follow the weights, so a longer label moves none either.
"""

import struct
from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import suppress

from blobtool.blob import header as layout
from blobtool.blob.header import DamagedBlob, Flags, Form, Header
from blobtool.blob.options import PackOptions
from blobtool.blob.relocation import KEPT, CutGraph, cut_out, put_back, stub_size
from blobtool.blob.table import ENTRY, WeightBytes, lay_out, write_table
from blobtool.model import DamagedModel, Model, Span, Tensor, constants, read_model, trainable
from blobtool.model.archive import END_RECORD, LOCAL_HEADER, Archive, find_archive, moved_archive
from blobtool.model.flatbuffer import Bytes, round_up
from blobtool.model.links import OffsetSurvey, survey
from blobtool.model.parts import Buffer, Place

# Data that was kept behind the flatbuffer needs a new Buffer table, which has only the data field.
_INLINE_VTABLE = struct.pack("<3H2x", 6, 8, 4)
_INLINE_TABLE = struct.Struct("<iI")
_EMPTY = Span(0, 0)


def write_whole(model: Model, options: PackOptions, records: bytes) -> tuple[Model, Header]:
    """The blob, read back as the model that it is."""
    return _verified_round_trip(
        model, _assemble(model, Form.WHOLE, constants(model), (), options, records)
    )


def write_graph(model: Model, emptied: Collection[int]) -> bytes:
    """The model with these buffers present but empty, as onert-micro wants it beside a .wof."""
    return _verified_round_trip(
        model, _assemble(model, Form.GRAPH, [], emptied, PackOptions(), b"")
    )[0].data


def _assemble(
    model: Model,
    form: Form,
    tensors: Sequence[Tensor],
    emptied: Collection[int],
    options: PackOptions,
    records: bytes,
) -> bytes:
    found = survey(model)
    archive = _archive(model, found)
    leaving = {tensor.buffer for tensor in tensors} | set(emptied)
    keys = {
        index: _EMPTY if index in emptied else buffer.data
        for index, buffer in enumerate(model.buffers)
        if index in leaving or buffer.is_outside
    }
    moved = [model.buffers[index] for index in keys]
    cut = cut_out(model, found, moved, archive.start, sized=form is Form.GRAPH)
    declared = trainable(model) if tensors else None

    table = round_up(len(cut.graph), 16)
    inline = table + ENTRY.size * len(tensors) + 4 * len(moved)
    outside = sum(buffer.is_outside for buffer in moved)
    table_end = inline + (len(_INLINE_VTABLE) + _INLINE_TABLE.size * outside if outside else 0)
    region = lay_out(_items(model, tensors, keys.values(), declared or ()), table_end, options)
    tail = model.data[archive.start :]
    flags = Flags.ARCHIVE_MOVED * archive.is_absolute
    flags |= Flags.DECLARES_TRAINABLE * (declared is not None)
    sizes = region.span.offset - table, region.span.size, len(records), len(tail)
    header = Header(form, flags, table - len(cut.graph), table, len(tensors), *sizes)
    cut.graph[layout.START : layout.END] = header.to_bytes()
    if archive.is_absolute:
        tail = moved_archive(tail, header.archive.offset - archive.start)

    offsets = [region.offsets[tensor.data] for tensor in tensors]
    entries = write_table(tensors, offsets, region.span.offset, declared or ())
    stub_offsets = struct.pack(f"<{len(moved)}I", *cut.stub_offsets)
    tables = _repoint(cut, moved, [region.offsets[key] - 4 for key in keys.values()], inline)
    front: list[Bytes] = [cut.graph, bytes(header.padding), entries, stub_offsets, tables]
    return b"".join([*front, *region.pieces, records, tail])


def _archive(model: Model, found: OffsetSurvey) -> Archive:
    """The zip behind the model. Without one, an empty archive at the end of the file."""
    used = max([found.end, *(buffer.data.end for buffer in model.buffers)])
    archive = find_archive(model.data)
    if archive and archive.start >= used:
        return archive
    rest = model.data[used:].lstrip(b"\0")
    if rest.startswith(LOCAL_HEADER) and END_RECORD not in rest[:-18]:
        raise DamagedModel("the zip archive behind it has no end")
    return Archive(len(model.data), False, ())


def _items(
    model: Model, tensors: Sequence[Tensor], spans: Collection[Span], trained: Collection[Place]
) -> dict[Hashable, WeightBytes]:
    trained_spans = {tensor.data for tensor in tensors if tensor.place in trained}
    items: dict[Hashable, WeightBytes] = {}
    for span, dtype in [*((t.data, t.dtype) for t in tensors), *((s, "uint8") for s in spans)]:
        items.setdefault(span, WeightBytes(span.of(model.data), dtype, span in trained_spans))
    return items


def _repoint(cut: CutGraph, moved: Sequence[Buffer], vectors: Sequence[int], start: int) -> bytes:
    """Point each buffer at its vector. Returns the new Buffer tables, which lie at `start`."""
    tables = bytearray()
    for buffer, pointer, target in zip(moved, cut.pointers, vectors, strict=True):
        if buffer.is_outside:
            tables += b"" if tables else _INLINE_VTABLE
            position = start + len(tables)
            tables += _INLINE_TABLE.pack(position - start, target - position - 4)
            target = position
        struct.pack_into("<I", cut.graph, pointer, target - pointer)
    return bytes(tables)


def _verified_round_trip(model: Model, packed: bytes) -> tuple[Model, Header]:
    """Prove that the original comes back. Only tables that overlap each other can prevent it."""
    with suppress(DamagedModel, DamagedBlob):
        header = layout.find_header(packed)
        assert header is not None
        result = read_model(packed)
        values = {index: buffer.data.of(model.data) for index, buffer in enumerate(model.buffers)}
        if _concatenation_equals(original_pieces(result, header, values), model.data):
            return result, header
    raise DamagedModel("its tables overlap")


def _concatenation_equals(pieces: Sequence[Bytes], data: bytes) -> bool:
    position = 0
    for piece in pieces:
        if not data.startswith(piece, position):
            return False
        position += len(piece)
    return position == len(data)


def read_stub_offsets(model: Model, header: Header) -> dict[int, int]:
    """By buffer index, for the buffers that were moved."""
    moved = [i for i, buffer in enumerate(model.buffers) if buffer.data.offset > header.table]
    start = header.table + ENTRY.size * header.count
    if start + 4 * len(moved) > header.weights.offset:
        raise DamagedBlob("its table does not match its graph")
    return dict(zip(moved, struct.unpack_from(f"<{len(moved)}I", model.data, start), strict=True))


def has_copies(model: Model, header: Header) -> bool:
    """Whether some weights could not be cut out of the graph, and so are there twice."""
    return any(stub_offset & KEPT for stub_offset in read_stub_offsets(model, header).values())


def emptied_sizes(graph: Model, header: Header) -> dict[int, int]:
    """For a weightless graph, the size of the data that each emptied buffer had."""
    return {
        index: stub_size(graph.buffers[index], stub_offset)
        for index, stub_offset in read_stub_offsets(graph, header).items()
        if not graph.buffers[index].data.size
    }


def original_pieces(model: Model, header: Header, missing: Mapping[int, Bytes]) -> list[Bytes]:
    """The model as it was before packing. `missing` has the data of emptied buffers."""
    stub_offsets = read_stub_offsets(model, header)
    values = {i: model.buffers[i].data.of(model.data) or missing.get(i, b"") for i in stub_offsets}
    pieces = put_back(model, header.table - header.padding, stub_offsets, values)
    tail: Bytes = header.archive.of(model.data)
    if header.flags & Flags.ARCHIVE_MOVED:
        tail = moved_archive(tail, sum(map(len, pieces)) - header.archive.offset)
    return [*pieces, tail]
