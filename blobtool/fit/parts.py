"""Pairs up the tensors that may be approximated, and groups them by layer."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from blobtool.blob import Blob
from blobtool.delta.grids import Reals
from blobtool.explain.layers import TensorChange
from blobtool.fit.network import LAYERS
from blobtool.fit.values import TensorValues, channel_axis, is_quantized
from blobtool.model import Operator, Tensor
from blobtool.model.parts import Place
from blobtool.runtimes.ports import Array

_PRUNED = 0.25
_FEWEST_ELEMENTS = 4
"""The codec sends smaller tensors as bytes, so rounding them saves nothing."""
_FEWEST_FROM_ZERO = 256
"""Outside a layer, a new vector or smaller matrix may be a setting or a variance."""


@dataclass(frozen=True)
class TensorPair:
    """One tensor in both versions. Its matrices have a row for each output channel."""

    tensor: Tensor
    old: TensorValues
    new: TensorValues
    axis: int
    is_from_zero: bool = False
    """The old version has nothing that predicts this tensor, so `old` is all zeros."""

    def matrix(self, values: Array) -> Array:
        """Takes the tensor's shape, after any leading axes."""
        lead = values.ndim - len(self.tensor.shape)
        moved = np.moveaxis(values, lead + self.axis, lead)
        return moved.reshape(*moved.shape[: lead + 1], -1)

    def shaped(self, matrix: Array) -> Array:
        extents = list(self.tensor.shape)
        return np.moveaxis(matrix.reshape(extents.pop(self.axis), *extents), 0, self.axis)

    @property
    def rows(self) -> int:
        return self.tensor.shape[self.axis]

    @property
    def width(self) -> int:
        return self.new.stored.size // self.rows

    @property
    def is_float(self) -> bool:
        return self.new.kind.exponent_bits > 0

    @cached_property
    def is_same(self) -> bool:
        return np.array_equal(self.old.reals(), self.new.reals())

    @cached_property
    def stays(self) -> Array:
        """What must not move: all of a tensor that training left alone, or a pruned one's zeros."""
        zeros = self.matrix((self.old.reals() == 0) & (self.new.reals() == 0))
        return np.asarray(self.is_same | (zeros & (zeros.mean() >= _PRUNED)))

    def change(self) -> Reals:
        return self.matrix(self.new.reals() - self.old.reals())


@dataclass(frozen=True)
class RoundingUnit:
    """Tensors that are rounded together, so that each can make up for the other's errors."""

    weights: TensorPair
    bias: TensorPair | None = None
    operator: Operator | None = None
    """Given for a convolution or a fully-connected layer whose tensors nothing else reads."""
    may_rescale: bool = False
    """Whether the weights may have another scale than in the new version."""

    @property
    def parts(self) -> list[TensorPair]:
        return [self.weights, self.bias] if self.bias else [self.weights]

    @property
    def is_depthwise(self) -> bool:
        return self.operator is not None and self.operator.name == "DEPTHWISE_CONV_2D"


def units_of(old: Blob, new: Blob, changes: Sequence[TensorChange]) -> list[RoundingUnit]:
    """What is in no unit is sent exactly."""
    parts = {part.tensor.place: part for part in _parts(old, new, changes)}
    units = []
    for operator, places in _own_layers(new):
        if all(place in parts for place in places):
            axis = 3 if operator.name == "DEPTHWISE_CONV_2D" else 0
            weights, *bias = (parts[place] for place in places)
            if _is_ordinary(weights, bias, axis):
                units.append(
                    RoundingUnit(replace(weights, axis=axis), (*bias, None)[0], operator, True)
                )
    taken = {part.tensor.place for unit in units for part in unit.parts}
    alone = (part for at, part in parts.items() if at not in taken and _is_worth_rounding(part))
    rescalable = set(_rescalable(new))
    return [*units, *(RoundingUnit(p, may_rescale=p.tensor.place in rescalable) for p in alone)]


def share_from_zero(units: Sequence[RoundingUnit]) -> float:
    sizes = [(unit.weights.new.stored.size, unit.weights.is_from_zero) for unit in units]
    return sum(size for size, is_new in sizes if is_new) / (sum(size for size, _ in sizes) or 1)


def _is_worth_rounding(part: TensorPair) -> bool:
    size = part.new.stored.size
    if part.is_from_zero and (size < _FEWEST_FROM_ZERO or size == max(part.tensor.shape)):
        return False
    return size >= _FEWEST_ELEMENTS and not part.is_same


def _rescalable(blob: Blob) -> Iterator[Place]:
    """Matrices whose scale no other tensor's can depend on.

    A bias's scale follows from the weights', and an operator that only moves values needs one
    scale for all its tensors. So the matrix must be its only reader's only quantized constant,
    with a scale of its own. A power of two may be a kernel's demand, and stays.
    """
    operators = list(blob.model.operators()) if blob.model else []
    readers = Counter((op.subgraph, index) for op in operators for index in op.inputs)
    for op in operators:
        assert blob.model
        used = [blob.model.tensor(op.subgraph, at) for at in (*op.inputs, *op.outputs) if at >= 0]
        scales = [(t, t.quantization.scales(blob.data)) for t in used if t.quantization]
        constants = [(t, own) for t, own in scales if t.data.size and own]
        if len(constants) == 1:
            tensor, own = constants[0]
            is_own = sum(own == other for _, other in scales) == 1 and math.frexp(own[0])[0] != 0.5
            if is_own and len(tensor.shape) > 1 and readers[tensor.place] == 1:
                yield tensor.place


def _is_ordinary(weights: TensorPair, bias: list[TensorPair], axis: int) -> bool:
    shape = weights.tensor.shape
    if len(shape) <= max(axis, 1) or (weights.new.scale.size > 1 and weights.axis != axis):
        return False
    return all(
        part.tensor.shape == (shape[axis],)
        and (part.is_float or part.new.scale.size == weights.new.scale.size)
        for part in bias
    )


def _own_layers(blob: Blob) -> Iterator[tuple[Operator, list[Place]]]:
    """Layers, with the weights and bias that only they read."""
    operators = list(blob.model.operators()) if blob.model else []
    readers = Counter((op.subgraph, index) for op in operators for index in op.inputs)
    sources = {
        (op.subgraph, output): (op.subgraph, source)
        for op in operators
        if op.name == "DEQUANTIZE"
        for output, source in zip(op.outputs, op.inputs, strict=False)
    }
    for operator in operators:
        read = [(operator.subgraph, index) for index in operator.inputs[1:3] if index >= 0]
        places = [sources.get(place, place) for place in read]
        if operator.name in LAYERS and read and all(readers[p] == 1 for p in read + places):
            yield operator, places


def _parts(old: Blob, new: Blob, changes: Sequence[TensorChange]) -> Iterator[TensorPair]:
    scales = [t.quantization.scale for t in new.quantized if t.quantization]
    owners = Counter([*(t.data for t in new.tensors), *scales])
    for change in changes:
        tensor, before = change.tensor, change.before
        spans = [tensor.data, *([tensor.quantization.scale] if tensor.quantization else [])]
        is_number = "float" in tensor.dtype or is_quantized(tensor)
        is_usable = is_number and tensor.shape and all(owners[span] < 2 for span in spans)
        after = TensorValues.read(new.data, tensor) if is_usable else None
        if after and np.isfinite(after.reals()).all():
            axis = channel_axis(tensor) if after.scale.size > 1 else 0
            start = _starting_values(TensorValues.read(old.data, before) if before else None, after)
            yield TensorPair(tensor, start or after.zeroed(), after, axis, is_from_zero=not start)


def _starting_values(before: TensorValues | None, after: TensorValues) -> TensorValues | None:
    """The old values, if they are nearer to the new ones than zero is."""
    if not before or before.kind != after.kind:
        return None
    shared = len(before.stored) if before.stored.ndim else 0
    if before.stored.shape[1:] == after.stored.shape[1:] and 2 * shared >= len(after.stored):
        before = _with_rows_of(before, after)
    if (before.stored.shape, before.scale.shape) != (after.stored.shape, after.scale.shape):
        return None
    start, end = before.reals()[:shared], after.reals()[:shared]
    return before if np.linalg.norm(end - start) <= np.linalg.norm(end) else None


def _with_rows_of(old: TensorValues, new: TensorValues) -> TensorValues:
    """Rows that a layer gained count as there already, because they are sent whole anyway."""

    def resized(before: Array, after: Array) -> Array:
        if before.shape[1:] != after.shape[1:] or len(before) == len(after):
            return before
        return np.concatenate([before[: len(after)], after[len(before) :]])

    scale, zero = resized(old.scale, new.scale), resized(old.zero, new.zero)
    return replace(old, stored=resized(old.stored, new.stored), scale=scale, zero=zero)
