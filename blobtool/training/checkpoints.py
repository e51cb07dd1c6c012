"""Trained weights in any of their files, told apart by content."""

import struct

import numpy as np

from blobtool.blob import Blob, as_blob, join_wof, unpack
from blobtool.blob.packing import repack
from blobtool.blob.wof import MAGIC
from blobtool.errors import BlobtoolError
from blobtool.model import model_format
from blobtool.training.frame import DamagedCheckpoint, OtherModel, TrainedState, read_frame
from blobtool.training.indexed import read_micro, read_wof
from blobtool.training.onert_checkpoints import read_onert
from blobtool.training.weights import (
    differing,
    is_numeric,
    labels,
    numbers,
    require_finite,
    require_tensors,
    weights_in,
    with_weights,
)

_ENOUGH_TO_JUDGE = 256
_RELATED_CORRELATION = 0.25
"""Unrelated tensors of 256 weights have a correlation of 0 ± 0.06."""


def import_checkpoint(base: Blob, data: bytes) -> Blob:
    """The base with the weights of a checkpoint, a .wof, or a trained copy of the base."""
    base = completed(base, data)
    return with_weights(base, read_trained(base, data).weights)


def read_trained(base: Blob, data: bytes) -> TrainedState:
    require_tensors(base)
    if data.startswith(MAGIC[:2]) and model_format(data) is None:
        trained = _read_tables(base, data)
    elif model_format(data):
        trained = TrainedState("model", weights_in(base, as_blob(data, base.options)))
    else:
        raise BlobtoolError(
            "this is no checkpoint of onert or onert-micro, no .wof and no model. "
            "Give the file as the runtime saved it."
        )
    for tensor, pair in trained.moments.items():
        for moment in pair:
            require_finite(tensor, moment)
    return trained


def _read_tables(base: Blob, data: bytes) -> TrainedState:
    if len(data) < 8:
        raise DamagedCheckpoint(f"it has only {len(data)} bytes")
    if data[2] != MAGIC[2]:
        raise BlobtoolError(
            f"this checkpoint or .wof has format version {data[2]}, and only 1 is known. "
            "A newer blobtool may read it."
        )
    if any(tensor.subgraph for tensor in base.table):
        raise BlobtoolError("a checkpoint covers one subgraph. Import the trained model instead.")
    if any(tensor.layout for tensor in base.table) and base.options.layouts:
        raise BlobtoolError("this base has reordered weights. Use the model that it came from.")
    try:
        frame = read_frame(data)
    except DamagedCheckpoint:
        if count := _wof_count(base, data):
            return read_wof(base, data, count)
        raise
    # onert-micro's table has a 0 for each activation, and onert's lists only constants.
    return read_onert(base, frame) if all(frame.weights.positions) else read_micro(base, frame)


def _wof_count(base: Blob, data: bytes) -> int:
    """The number of tensors, if the file begins with a .wof's table. Otherwise 0."""
    count: int = struct.unpack_from("<I", data, 4)[0]
    if base.model and count == len(base.model.subgraphs[0].tensors):
        return count
    end = 8 + 4 * count
    if end > len(data):
        return 0
    positions = np.frombuffer(data, "<u4", count, 8)
    return count if ((positions == 0) | (positions >= end) & (positions < len(data))).all() else 0


def completed(base: Blob, data: bytes) -> Blob:
    """The base itself, unless it is a graph whose missing weights are in this .wof."""
    if not base.model or not data.startswith(MAGIC) or len(data) < 8:
        return base
    graph = base.model.subgraphs[0]
    made = {-1, *graph.inputs, *(index for op in graph.operators for index in op.outputs)}
    needed = (graph.tensors[i] for op in graph.operators for i in op.inputs if i not in made)
    absent = [t for t in needed if t.dense_size and not t.data.size and not t.is_variable]
    if not absent or _wof_count(base, data) != len(graph.tensors):
        return base
    if any(struct.unpack_from("<I", data.ljust(12 + 4 * i), 8 + 4 * i)[0] for i in made - {-1}):
        raise OtherModel("they fill a tensor that the graph computes")
    whole = repack(join_wof(data, unpack(base)), base)
    for tensor in whole.table:
        require_finite(tensor, tensor.data.of(whole.data))
    return whole


def doubts(base: Blob, child: Blob) -> list[str]:
    """What suggests that a version of the same graph was not trained from this base."""
    changed = differing(base, weights_in(base, child))
    if not changed:
        return ["no weight differs from the base."]
    found = []
    if base.trainable is not None and (
        frozen := [tensor for tensor in changed if tensor.place not in base.trainable]
    ):
        found.append(f"tensors that were declared frozen have changed: {labels(frozen)}.")
    unrelated = []
    for tensor in filter(is_numeric, changed):
        old = numbers(tensor, tensor.data.of(base.data)).astype(np.float64)
        new = numbers(tensor, changed[tensor]).astype(np.float64)
        scale = np.linalg.norm(old) * np.linalg.norm(new)
        if old.size >= _ENOUGH_TO_JUDGE and old @ new < _RELATED_CORRELATION * scale:
            unrelated.append(tensor)
    if unrelated:
        found.append(f"little of the base is left in {labels(unrelated)}. Is it the right base?")
    return found
