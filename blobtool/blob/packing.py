"""From a model to its blob, and back."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from blobtool.blob.blob import Blob
from blobtool.blob.header import find_header
from blobtool.blob.inputs import read_input
from blobtool.blob.inputs.broken import refuse_broken, refuse_external_weights, refuse_unlike
from blobtool.blob.join import join_weights
from blobtool.blob.keys import Value, inheritable, key_records
from blobtool.blob.options import PackOptions
from blobtool.blob.probe import Probe
from blobtool.blob.records import Record, RecordType, write_records
from blobtool.blob.split import without_weights, write_weights_only
from blobtool.blob.trailer import write_in_place, write_raw
from blobtool.blob.whole import has_copies, original_pieces, write_whole
from blobtool.errors import BlobtoolError
from blobtool.formats import REARRANGED, Format, format_of
from blobtool.formats.tflite import external_tensors
from blobtool.model import Span, Tensor, read_model
from blobtool.model.flatbuffer import Bytes
from blobtool.model.links import survey

_Target = TypeVar("_Target", bound=Tensor | Span)

ARENA_DROPPED = (
    "the arena was measured on the old model, and is not carried over. Measure it again, and "
    "pack with --meta arena=N."
)


class ProbeNeedsRun(BlobtoolError):
    """Packing like this parent would run the model, and the caller has forbidden that."""

    def __init__(self) -> None:
        super().__init__(
            "the parent has a self-test, whose expected output only running the model can give. "
            "Pack it first, with `blobtool pack --like PARENT.blob`, and give the blob."
        )


def pack(
    model: bytes | Path | str,
    options: PackOptions | None = None,
    *,
    keys: Mapping[str, Value] | None = None,
    attachments: Mapping[str, bytes] | None = None,
    probe: Probe | None = None,
) -> Blob:
    """Pack a model. Given a blob, this packs the model in it, and keeps all that is not given.

    A probe is stored as it is: it comes from `make_probe` or `Probe.for_model`.
    """
    if isinstance(model, Path | str):
        model = read_input(Path(model))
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
        refuse_broken(model)
        return Blob.parse(write_raw(model, records))
    if (format := format_of(model)) and format not in REARRANGED:
        return _pack_in_place(model, format, options, records)
    parsed = read_model(model)
    refuse_external_weights(external_tensors(parsed))
    if options.weights_only:
        survey(parsed)  # Refuses damage in the parts that reading skips.
        return Blob.parse(write_weights_only(parsed, options, records))
    packed, header = write_whole(parsed, options, records)
    return Blob(packed.data, header, packed)


def _pack_in_place(model: bytes, format: Format, options: PackOptions, records: bytes) -> Blob:
    if options != PackOptions():
        raise BlobtoolError(
            f"this is {format.title}, whose bytes stay where they are. Pack it without --align, "
            "--sector and --weights-only, and not like a blob that has them."
        )
    blob = Blob.parse(write_in_place(model, format, records))
    if blob.graph and not format.may_lack_weights:
        refuse_external_weights(blob.graph.external)
    return blob


def _records(
    options: PackOptions,
    keys: Mapping[str, Value],
    attachments: Mapping[str, bytes],
    probe: Probe | None,
) -> bytes:
    chosen = [Record(RecordType.OPTIONS, "", options.to_bytes())] if options.to_bytes() else []
    return write_records(
        [*chosen, *key_records(keys, attachments), *(probe.records() if probe else ())]
    )


def unpack(blob: Blob, graph: bytes | None = None) -> bytes:
    """The model that was packed, byte for byte. A weights-only blob needs its graph."""
    if blob.in_place:
        return bytes(blob.payload)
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
    blob = pack(model, PackOptions())
    if blob.in_place and blob.format != "onnx":
        raise BlobtoolError(
            "a self-test can be made only for a .tflite, .circle or ONNX model. Pack this one "
            "without --probe, and not like a blob that has a probe."
        )
    return blob.data


def pack_like(
    model: bytes,
    like: Blob,
    *,
    may_run: bool = True,
    warn: Callable[[str], None] = lambda message: None,
) -> Blob:
    """Pack a model as the successor of a blob: with its options, keys, files and probe input.

    The arena that was measured on the old model is left out. If the probe needs a new expected
    output and `may_run` is false, this raises ProbeNeedsRun.
    """
    if like.probe and holds(like, model):
        return like
    keys = successor_keys(model, like, warn)
    if like.probe and not may_run:
        raise ProbeNeedsRun
    return _packed_with(model, like, keys, warn)


def successor_keys(model: bytes, like: Blob, warn: Callable[[str], None]) -> Mapping[str, Value]:
    """The keys that pass from a blob to this model, unless the model cannot succeed it at all."""
    if like.options.raw and not find_header(model):
        refuse_unlike(model, like.payload)
    if like.measured_arena is None or holds(like, model):
        return like.keys
    warn(ARENA_DROPPED)
    return inheritable(like.keys)


def repack(model: bytes, like: Blob) -> Blob:
    """Pack the blob's own model with other values in its weights. All keys still hold for that."""
    return _packed_with(model, like, like.keys, lambda message: None)


def holds(blob: Blob, model: bytes) -> bool:
    """Whether this very model is what the blob was packed from."""
    keys, files = blob.keys, blob.attachments
    return pack(model, blob.options, keys=keys, attachments=files, probe=blob.probe) == blob


def _packed_with(
    model: bytes, like: Blob, keys: Mapping[str, Value], warn: Callable[[str], None]
) -> Blob:
    probe = like.probe.for_model(runnable(model), warn=warn) if like.probe else None
    return pack(model, like.options, keys=keys, attachments=like.attachments, probe=probe)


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
        return repack(unpack(changed, graph), blob)
    return changed
