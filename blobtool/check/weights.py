"""Weights that no runtime can compute with: those that are missing, or are not numbers."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from blobtool.blob import Blob
from blobtool.check.findings import Finding
from blobtool.check.target import loose
from blobtool.formats.tflite import graph_of
from blobtool.model import Model, Tensor
from blobtool.model.roles import lacking_data

_TAKE_INFINITY = {
    *("maximum", "minimum", "max", "min", "clip", "clamp", "pad", "padv2", "fill", "where"),
    *("select", "selectv2", "equal", "notequal", "less", "lessequal", "greater", "greaterequal"),
}
"""Operators, of any format, for which an infinite constant is a bound or a filler."""
_RETRAIN = "Training has probably diverged. Export an earlier checkpoint"


def check_weights(blob: Blob, model: Model | None) -> Iterator[Finding]:
    """`model` is the graph that a weights-only blob goes with, if that is known."""
    yield from _missing(blob)
    graph = blob.graph or (graph_of(model) if model else None)
    constants = blob.graph.constants if blob.graph else blob.table
    readers = (
        {place: node.name for place, node in graph.users.items()} if graph else blob.operator_of
    )
    if broken := [t for t in constants if _is_broken(t, blob.data, readers.get(t.place))]:
        message = f"the weights of {_names(broken)} hold NaN or infinity"
        operator = readers.get(broken[0].place)
        yield Finding("error", "not-a-number", message, _RETRAIN, operator, tensor=broken[0].name)
    quantized = blob.graph.quantized if blob.graph and blob.in_place else blob.quantized
    if unscaled := [tensor for tensor in quantized if _has_broken_scales(tensor, blob)]:
        message = f"the scales of {_names(unscaled)} hold NaN or infinity"
        advice = "Check the weights and the calibration data, and convert the model again"
        yield Finding("error", "not-a-number", message, advice, tensor=unscaled[0].name)


def _missing(blob: Blob) -> Iterator[Finding]:
    if blob.graph and blob.graph.external:
        name = blob.graph.external[0]
        message = f"the weights are not in this file: {name} is kept in another"
        if blob.graph.format == "executorch":
            advice = "Ship the .ptd too, as a blob of its own"
            yield Finding("warning", "missing-weights", message, advice, tensor=name)
        else:
            advice = "Export the model again with its weights inside"
            yield Finding("error", "missing-weights", message, advice, tensor=name)
    elif blob.model and (lacking := lacking_data(blob.model)):
        message = f"the weights of {_names(lacking)} are not in this file"
        advice = "If this is the graph of a .wof, give the .wof, and this file as `--graph`"
        yield Finding("error", "missing-weights", message, advice, tensor=lacking[0].name)


def _is_broken(tensor: Tensor, data: bytes, reader: str | None) -> bool:
    values = _floats(tensor, data)
    if np.isfinite(values).all():
        return False
    if np.isnan(values).any():
        return True
    name = loose((reader or "").rpartition("::")[2].partition(".")[0])  # As in aten::add.out
    is_mask = name == "add" and not np.isposinf(values).any()  # It hides a value from a softmax.
    return not is_mask and name not in _TAKE_INFINITY


def _floats(tensor: Tensor, data: bytes) -> NDArray[np.floating]:
    """No elements, unless the tensor is stored as plain floats."""
    stored = tensor.data.of(data)
    if tensor.layout != "compressed" and len(stored) <= tensor.dense_size:
        if tensor.dtype in ("float16", "float32", "float64"):
            return np.frombuffer(
                stored, tensor.dtype, len(stored) // np.dtype(tensor.dtype).itemsize
            )
        if tensor.dtype == "bfloat16":
            halves = np.frombuffer(stored, np.uint16, len(stored) // 2)
            return (halves.astype(np.uint32) << 16).view(np.float32)
    return np.zeros(0)


def _has_broken_scales(tensor: Tensor, blob: Blob) -> bool:
    grid = tensor.quantization
    return bool(grid and not np.isfinite(np.frombuffer(grid.scale.of(blob.data), "<f4")).all())


def _names(tensors: list[Tensor]) -> str:
    more = f" and {len(tensors) - 1} more" if len(tensors) > 1 else ""
    return f"{tensors[0].name or f'tensor {tensors[0].index}'}{more}"
