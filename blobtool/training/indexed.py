"""Files whose table goes by tensor index: onert-micro's checkpoints, and .wof files."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from blobtool.blob import Blob
from blobtool.blob.wof import read_wof_table, table_size
from blobtool.errors import BlobtoolError
from blobtool.model import Model, Span, Tensor
from blobtool.model.flatbuffer import Bytes
from blobtool.training.frame import (
    DamagedCheckpoint,
    Frame,
    OtherModel,
    Section,
    TrainedState,
    write_frame,
)
from blobtool.training.weights import label

MICRO_WEIGHTS = frozenset({"FULLY_CONNECTED", "CONV_2D", "GRU"})
"""The operators whose constants onert-micro trains and saves."""

_FILLER = 16
"""A gap in a .wof may hold this many bytes that are not padding, such as a vector's length."""


def read_micro(base: Blob, frame: Frame) -> TrainedState:
    weights, *moments = (_read_section(base, frame, s) for s in (frame.weights, *frame.moments))
    if any(section.keys() - weights.keys() for section in moments):
        raise DamagedCheckpoint("it has moments without their weights")
    both = (
        {t: (m, moments[1][t]) for t, m in moments[0].items() if t in moments[1]} if moments else {}
    )
    if not weights:
        raise BlobtoolError(
            "the checkpoint holds no weights. On the device, train layers that have some."
        )
    return TrainedState("onert-micro", weights, both, frame.steps, frame.epochs)


def _read_section(base: Blob, frame: Frame, section: Section) -> dict[Tensor, Bytes]:
    spans = _spans(base, section.positions)
    for tensor in spans:
        if tensor.dtype != "float32":
            raise OtherModel(f"onert-micro saves float32, and {label(tensor)} is {tensor.dtype}")
    # A tensor that two operators use is written twice, and the table points at the later copy.
    uses = Counter(i for op in (base.model.operators() if base.model else ()) for i in op.inputs)
    copies = sum(max(uses[tensor.index] - 1, 0) * tensor.data.size for tensor in spans)
    if sum(gap.size for gap in _gaps(spans, section.start, section.end)) > copies:
        raise OtherModel("they are more than its tensors hold")
    return {tensor: span.of(frame.data) for tensor, span in spans.items()}


def read_wof(base: Blob, data: bytes, count: int) -> TrainedState:
    spans = _spans(base, read_wof_table(data, count))
    for gap in _gaps(spans, table_size(count), len(data)):
        filler = bytes(gap.of(data))
        if len(filler.translate(None, b"\0\xff")) > _FILLER and len(set(filler)) > 1:
            raise OtherModel("they are more than its tensors hold")
    if not spans:
        raise BlobtoolError("the .wof holds no weights. Write it for layers that have some.")
    return TrainedState("wof", {tensor: span.of(data) for tensor, span in spans.items()})


def _spans(base: Blob, positions: Sequence[int]) -> dict[Tensor, Span]:
    if base.model and len(positions) != (count := len(base.model.subgraphs[0].tensors)):
        raise OtherModel(f"theirs has {len(positions):,} tensors, and the base has {count:,}")
    known = {tensor.index: tensor for tensor in base.table}
    stored = [index for index, position in enumerate(positions) if position]
    if strange := set(stored) - known.keys():
        raise OtherModel(f"tensor {min(strange)} is no constant in the base")
    return {known[index]: Span(positions[index], known[index].data.size) for index in stored}


def _gaps(spans: dict[Tensor, Span], start: int, end: int) -> list[Span]:
    bounds = [Span(start, 0), *sorted(set(spans.values())), Span(end, 0)]
    gaps = [Span(first.end, second.offset - first.end) for first, second in pairwise(bounds)]
    if any(gap.size < 0 for gap in gaps):
        raise OtherModel("they are fewer than its tensors need, unless the file is cut off")
    return gaps


def micro_tensors(model: Model, first: int) -> list[Tensor]:
    """What onert-micro saves when it trains from operator `first` on, in its order."""
    graph = model.subgraphs[0]
    chosen = (op for op in reversed(graph.operators[first:]) if op.name in MICRO_WEIGHTS)
    inputs = dict.fromkeys(index for op in chosen for index in op.inputs if index >= 0)
    return [graph.tensors[index] for index in inputs if graph.tensors[index].data.size]


def write_micro(model: Model, first: int, trained: TrainedState) -> bytes:
    """A checkpoint of `trained`, with the model's own weights where onert-micro needs more."""
    tensors = list(dict.fromkeys([*micro_tensors(model, first), *trained.weights]))
    if not tensors:
        raise BlobtoolError(
            "onert-micro saves the weights of FULLY_CONNECTED, CONV_2D and GRU, and none is "
            "among these operators. Choose more of them."
        )
    for tensor in tensors:
        if tensor.dtype != "float32" or tensor.layout:
            raise BlobtoolError(
                f"a checkpoint holds only float32, and {label(tensor)} is "
                f"{tensor.layout or tensor.dtype}. Use the float model, or export a .wof."
            )
    sections = [[(t.index, trained.weights.get(t) or t.data.of(model.data)) for t in tensors]]
    if trained.moments:
        pairs = [trained.moments.get(t) or (bytes(t.data.size),) * 2 for t in tensors]
        sections += [[(t.index, p[n]) for t, p in zip(tensors, pairs, strict=True)] for n in (0, 1)]
    count = len(model.subgraphs[0].tensors)
    return write_frame(count, sections, trained.steps or 0, trained.epochs or 0)
