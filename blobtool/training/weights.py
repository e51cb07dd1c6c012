"""A blob's weights as numbers, and the blob that has other numbers in their place."""

import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from blobtool.blob import Blob, derive, unpack
from blobtool.blob.packing import repack
from blobtool.errors import BlobtoolError
from blobtool.model import Table, Tensor, read_model, structural, with_buffers
from blobtool.model.flatbuffer import Bytes
from blobtool.model.parts import Place
from blobtool.runtimes.ports import Array
from blobtool.training.frame import OtherModel

Values = Mapping[Tensor, Bytes]

_NUMBERS = {"float16", "float32", "float64", "int8", "uint8", "int16", "int32", "int64"}


def label(tensor: Tensor) -> str:
    name = tensor.name if len(tensor.name) <= 60 else f"{tensor.name[:57]}..."
    return f"tensor {tensor.index} ({name})" if name else f"tensor {tensor.index}"


def labels(tensors: Iterable[Tensor]) -> str:
    named = [label(tensor) for tensor in tensors]
    return ", ".join(named[:3]) + (f" and {len(named) - 3} more" if len(named) > 3 else "")


def is_numeric(tensor: Tensor) -> bool:
    if tensor.dtype not in _NUMBERS or tensor.layout in ("sparse", "compressed"):
        return False
    return tensor.data.size % np.dtype(tensor.dtype).itemsize == 0


def numbers(tensor: Tensor, data: Bytes) -> Array:
    """`data` is the tensor's own bytes."""
    if not is_numeric(tensor):
        raise BlobtoolError(
            f"cannot compute with {label(tensor)}, which is {tensor.layout or tensor.dtype}. "
            "Train the float model, and convert it afterwards."
        )
    return np.frombuffer(data, np.dtype(tensor.dtype).newbyteorder("<"))


def stored_as(tensor: Tensor, values: Array) -> bytes:
    """The nearest values that the tensor's type can hold."""
    dtype = np.dtype(tensor.dtype).newbyteorder("<")
    if dtype.kind != "f":
        values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    with np.errstate(over="ignore"):
        return values.astype(dtype).tobytes()


def require_tensors(blob: Blob) -> None:
    if blob.in_place:
        raise BlobtoolError(
            "a raw blob, or one of another format, cannot train. Give a .circle or .tflite."
        )


def require_finite(tensor: Tensor, data: Bytes) -> None:
    if tensor.dtype == "bfloat16":
        finite = (np.frombuffer(data, "<u2", len(data) // 2) & 0x7F80) != 0x7F80
    elif tensor.dtype.startswith("float") and is_numeric(tensor):
        finite = np.isfinite(numbers(tensor, data))
    else:
        return
    if not finite.all():
        raise BlobtoolError(
            f"{label(tensor)} holds NaN or infinity, so training diverged. "
            "Train again with a lower learning rate."
        )


def differing(base: Blob, values: Values) -> dict[Tensor, Bytes]:
    return {t: data for t, data in values.items() if bytes(t.data.of(base.data)) != bytes(data)}


def weights_in(base: Blob, child: Blob) -> dict[Tensor, Bytes]:
    """For each of the base's tensors, its bytes in a version of the same graph and scales."""
    require_tensors(base)
    if child.graph_hash != base.graph_hash:
        raise OtherModel("the graphs differ")
    if child.quantization_hash != base.quantization_hash:
        raise OtherModel("the scales differ, which training on a device never causes")
    theirs, values = {tensor.place: tensor for tensor in child.table}, {}
    fixed = structural(base.model) if base.model else frozenset()
    for tensor in (t for t in base.table if t.place not in fixed):
        other = theirs.get(tensor.place)
        if not other or (other.data.size, other.layout) != (tensor.data.size, tensor.layout):
            raise OtherModel(f"{label(tensor)} is missing or laid out in another way")
        values[tensor] = other.data.of(child.data)
    return dict(values)


def with_weights(base: Blob, values: Values) -> Blob:
    """The base with these weights, which must be finite and leave the graph as it is."""
    changes = differing(base, values)
    fixed = structural(base.model) if base.model else frozenset()
    for tensor, data in changes.items():
        if tensor.place in fixed:
            raise OtherModel(f"{label(tensor)} gives a shape or an axis, and differs")
        require_finite(tensor, data)
    parted = _needing_own_buffers(base, changes)
    if not parted:
        return derive(base, changes) if changes else base
    if not base.model:
        raise BlobtoolError(
            f"{labels(parted)} no longer equal the tensors whose bytes they share. "
            "Use the whole model as the base."
        )
    model = read_model(with_own_buffers(unpack(base), {tensor.place for tensor in parted}))
    buffers = {model.tensor(*tensor.place).buffer: data for tensor, data in changes.items()}
    return repack(with_buffers(model, buffers), base)


def _needing_own_buffers(base: Blob, changes: Values) -> list[Tensor]:
    """Changed tensors that share their bytes with one that should now hold something else."""
    sharers = defaultdict(list)
    for tensor in base.table:
        sharers[tensor.data].append(tensor)
    groups = (
        group
        for span, group in sharers.items()
        if len(group) > 1 and len({bytes(changes.get(t, span.of(base.data))) for t in group}) > 1
    )
    return [tensor for group in groups for tensor in group if tensor in changes]


def with_own_buffers(data: bytes, places: Iterable[Place]) -> bytes:
    """A plain model in which these tensors share their bytes with no other.

    Converters store equal constants, such as biases of zeros, once. Training parts them.
    """
    model = read_model(data)
    users = Counter(tensor.buffer for tensor in model.tensors())
    graphs = [graph.tables(0) for graph in Table.root(data).tables(2)]
    edited, added = bytearray(data), dict[int, Bytes]()
    for subgraph, index in sorted(places):
        tensor = model.tensor(subgraph, index)
        if users[tensor.buffer] > 1:
            users[tensor.buffer] -= 1
            own = len(model.buffers) + len(added)
            added[own] = tensor.data.of(data)
            struct.pack_into("<I", edited, graphs[subgraph][index].field(2), own)
    return with_buffers(replace(model, data=bytes(edited)), added) if added else data
