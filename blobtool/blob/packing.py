"""From a model to its blob, and back."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from blobtool.blob.blob import Blob
from blobtool.blob.header import Form, Header, find_header
from blobtool.blob.join import join_weights
from blobtool.blob.keys import Value, key_records
from blobtool.blob.options import PackOptions
from blobtool.blob.probe import Probe
from blobtool.blob.records import Record, Type, write_records
from blobtool.blob.split import without_weights, write_weights_only
from blobtool.blob.whole import has_copies, original_pieces, write_whole
from blobtool.errors import BlobtoolError
from blobtool.model import Span, Tensor, read_model
from blobtool.model.flatbuffer import Bytes
from blobtool.model.links import survey

_Target = TypeVar("_Target", bound=Tensor | Span)


def pack(
    model: bytes,
    options: PackOptions | None = None,
    *,
    keys: Mapping[str, Value] | None = None,
    attachments: Mapping[str, bytes] | None = None,
    probe: Probe | None = None,
) -> Blob:
    """Pack a model. Given a blob, this packs the model in it, and keeps all that is not given.

    A probe is stored as it is: it comes from `make_probe` or `Probe.for_model`.
    """
    if find_header(model):
        old = Blob.parse(model)
        options, probe = options or old.options, probe or old.probe
        keys = old.keys if keys is None else keys
        attachments = old.attachments if attachments is None else attachments
        if options == old.options and _records(options, keys, attachments, probe) == _records(
            options, old.keys, old.attachments, old.probe
        ):
            return old
        model = unpack(old)
    options = options or PackOptions()
    records = _records(options, keys or {}, attachments or {}, probe)
    if options.raw:
        return Blob.parse(_write_raw(model, records))
    parsed = read_model(model)
    if options.weights_only:
        survey(parsed)  # Refuses damage in the parts that reading skips.
        return Blob.parse(write_weights_only(parsed, options, records))
    packed, header = write_whole(parsed, options, records)
    return Blob(packed.data, header, packed)


def _records(
    options: PackOptions,
    keys: Mapping[str, Value],
    attachments: Mapping[str, bytes],
    probe: Probe | None,
) -> bytes:
    chosen = [Record(Type.OPTIONS, "", options.to_bytes())] if options.to_bytes() else []
    return write_records(
        [*chosen, *key_records(keys, attachments), *(probe.records() if probe else ())]
    )


def _write_raw(payload: bytes, records: bytes) -> bytes:
    if not payload:
        raise BlobtoolError("the file is empty. Export or copy the model again.")
    padding = -len(payload) % 16
    trailer = Header(Form.RAW, 0, padding, len(payload) + padding, 0, 0, 0, len(records), 0)
    return b"".join([payload, bytes(padding), records, trailer.to_bytes()])


def unpack(blob: Blob, graph: bytes | None = None) -> bytes:
    """The model that was packed, byte for byte. A weights-only blob needs its graph."""
    if blob.options.raw:
        return blob.data[: blob.header.table - blob.header.padding]
    if blob.model:
        model = b"".join(original_pieces(blob.model, blob.header, {}))
        read_model(model)  # Refuses what a damaged table would make of it.
        return model
    if graph is None:
        raise BlobtoolError("this blob holds only weights. Give its graph with --graph.")
    return join_weights(blob, graph)


def weightless_graph(model: bytes, tensors: Iterable[Tensor] | None = None) -> bytes:
    """A model or whole blob, without these tensors' data. By default only structure stays."""
    if find_header(model):
        model = unpack(Blob.parse(model))
    return without_weights(read_model(model), tensors)


def runnable(model: bytes) -> bytes:
    """A model or blob in the form that every runtime reads: with all its weights inline."""
    return pack(model, PackOptions()).data


def pack_like(model: bytes, like: Blob) -> Blob:
    """Pack a model as the successor of a blob: with its options, keys, files and probe input."""
    probe = like.probe.for_model(runnable(model)) if like.probe else None
    return pack(model, like.options, keys=like.keys, attachments=like.attachments, probe=probe)


def derive(blob: Blob, changes: Mapping[_Target, Bytes], graph: bytes | None = None) -> Blob:
    """A blob of the same layout with other values: what packing the changed model would give.

    Only a weights-only blob with a probe needs its `graph`, to compute the expected output again.
    """
    data = bytearray(blob.data)
    for target, value in changes.items():
        span = target.data if isinstance(target, Tensor) else target
        assert isinstance(span, Span)
        if len(value) != span.size or span.offset < 0 or span.end > len(data):
            raise BlobtoolError(
                f"cannot put {len(value):,} bytes in place of {span.size:,} at byte "
                f"{span.offset:,}. A derived blob keeps every size."
            )
        span.of(data)[:] = value
    changed = Blob.parse(bytes(data))
    if blob.probe or (blob.model and has_copies(blob.model, blob.header)):
        return pack_like(unpack(changed, graph), blob)
    return changed
