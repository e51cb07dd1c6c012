"""Weights that no runtime can compute with: those that are missing, or are not numbers."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from blobtool.blob import Blob
from blobtool.check.findings import Finding
from blobtool.model import Model, Table, Tensor, first_users
from blobtool.model.roles import lacking_data

_TAKE_INFINITY = {
    *("MAXIMUM", "MINIMUM", "PADV2", "FILL", "SELECT", "SELECT_V2"),
    *("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"),
    *("Clip", "Max", "Min", "Pad", "Where", "Equal", "Less", "Greater"),
}
"""Operators for which an infinite constant is a bound or a filler. The last row is ONNX's."""
_TAKE_MASKS = {"ADD", "Add"}
"""Adding minus infinity hides a position from a softmax."""
_EXTERNAL_BUFFER = 10
_RETRAIN = "Training has probably diverged. Export an earlier checkpoint"


def check_weights(blob: Blob, model: Model | None) -> Iterator[Finding]:
    if model is not None:
        yield from _missing(model)
    broken = [tensor for tensor in blob.table if _is_broken(tensor, blob, model)]
    if broken:
        message = f"the weights of {_names(broken)} hold NaN or infinity"
        operator = blob.operator_of.get(broken[0].place)
        yield Finding("error", "not-a-number", message, _RETRAIN, operator, tensor=broken[0].name)
    if unscaled := [tensor for tensor in blob.quantized if _has_broken_scales(tensor, blob)]:
        message = f"the scales of {_names(unscaled)} hold NaN or infinity"
        advice = "Check the weights and the calibration data, and convert the model again"
        yield Finding("error", "not-a-number", message, advice, tensor=unscaled[0].name)


def _missing(model: Model) -> Iterator[Finding]:
    if external := _external(model):
        message = f"the weights of {_names(external)} are not in this file, but in external buffers"
        advice = "Export the model again with its weights inside"
        yield Finding("error", "missing-weights", message, advice, tensor=external[0].name)
    elif lacking := lacking_data(model):
        message = f"the weights of {_names(lacking)} are not in this file"
        advice = "If this is the graph of a .wof, give the .wof, and this file as `--graph`"
        yield Finding("error", "missing-weights", message, advice, tensor=lacking[0].name)


def _external(model: Model) -> list[Tensor]:
    if model.format != "tflite":  # Circle has another field in that slot.
        return []
    tables = (table for graph in Table.root(model.data).tables(2) for table in graph.tables(0))
    pairs = zip(model.tensors(), tables, strict=True)
    return [t for t, table in pairs if table.scalar(_EXTERNAL_BUFFER, "I") and not t.data.size]


def _is_broken(tensor: Tensor, blob: Blob, model: Model | None) -> bool:
    values = _floats(tensor, blob.data)
    if np.isfinite(values).all():
        return False
    if np.isnan(values).any():
        return True
    reader = _reader(tensor, blob, model)
    is_mask = reader in _TAKE_MASKS and not np.isposinf(values).any()
    return not is_mask and reader not in _TAKE_INFINITY


def _floats(tensor: Tensor, data: bytes) -> NDArray[np.floating]:
    """No elements, unless the tensor is stored as plain floats."""
    stored = tensor.data.of(data)
    if tensor.layout != "compressed":
        if tensor.dtype in ("float16", "float32", "float64"):
            return np.frombuffer(
                stored, tensor.dtype, len(stored) // np.dtype(tensor.dtype).itemsize
            )
        if tensor.dtype == "bfloat16":
            halves = np.frombuffer(stored, np.uint16, len(stored) // 2)
            return (halves.astype(np.uint32) << 16).view(np.float32)
    return np.zeros(0)


def _reader(tensor: Tensor, blob: Blob, model: Model | None) -> str | None:
    """The operator that computes with a constant. float16 ones reach it through a DEQUANTIZE."""
    name = blob.operator_of.get(tensor.place)
    if name != "DEQUANTIZE" or model is None:
        return name
    users = first_users(model)
    widened = ((tensor.subgraph, index) for index in users[tensor.place].outputs)
    return next((users[place].name for place in widened if place in users), name)


def _has_broken_scales(tensor: Tensor, blob: Blob) -> bool:
    grid = tensor.quantization
    return bool(grid and not np.isfinite(np.frombuffer(grid.scale.of(blob.data), "<f4")).all())


def _names(tensors: list[Tensor]) -> str:
    more = f" and {len(tensors) - 1} more" if len(tensors) > 1 else ""
    return f"{tensors[0].name or f'tensor {tensors[0].index}'}{more}"
