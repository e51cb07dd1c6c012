"""Pairs up the tensors that may be approximated, and groups them by layer."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from blobtool.blob import Blob
from blobtool.delta.grids import Reals
from blobtool.explain.layers import TensorChange
from blobtool.fit.network import LAYERS
from blobtool.fit.operators import Array
from blobtool.fit.values import Values, channel_axis, is_quantized
from blobtool.model import Operator, Tensor
from blobtool.model.parts import Place

_PRUNED = 0.25
_FEWEST = 4
"""The codec sends smaller tensors as bytes, so rounding them saves nothing."""


@dataclass(frozen=True)
class Part:
    """One tensor in both versions. Its matrices have a row for each output channel."""

    tensor: Tensor
    old: Values
    new: Values
    axis: int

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
class Unit:
    """Tensors that are rounded together, so that each can make up for the other's errors."""

    weights: Part
    bias: Part | None = None
    operator: Operator | None = None
    """Given if nothing else reads these tensors, so that their scales may change."""

    @property
    def parts(self) -> list[Part]:
        return [self.weights, self.bias] if self.bias else [self.weights]

    @property
    def is_depthwise(self) -> bool:
        return self.operator is not None and self.operator.name == "DEPTHWISE_CONV_2D"


def units_of(old: Blob, new: Blob, changes: Sequence[TensorChange]) -> list[Unit]:
    """What is in no unit is sent exactly."""
    parts = {part.tensor.place: part for part in _parts(old, new, changes)}
    units = []
    for operator, places in _own_layers(new):
        if all(place in parts for place in places):
            axis = 3 if operator.name == "DEPTHWISE_CONV_2D" else 0
            weights, *bias = (parts[place] for place in places)
            if _is_ordinary(weights, bias, axis):
                units.append(Unit(replace(weights, axis=axis), (*bias, None)[0], operator))
    taken = {part.tensor.place for unit in units for part in unit.parts}
    alone = (p for at, p in parts.items() if at not in taken and p.new.stored.size >= _FEWEST)
    return [*units, *(Unit(part) for part in alone if not part.is_same)]


def _is_ordinary(weights: Part, bias: list[Part], axis: int) -> bool:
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


def _parts(old: Blob, new: Blob, changes: Sequence[TensorChange]) -> Iterator[Part]:
    scales = [t.quantization.scale for t in new.quantized if t.quantization]
    owners = Counter([*(t.data for t in new.tensors), *scales])
    for change in changes:
        tensor, before = change.tensor, change.before
        spans = [tensor.data, *([tensor.quantization.scale] if tensor.quantization else [])]
        is_number = "float" in tensor.dtype or is_quantized(tensor)
        if before and is_number and tensor.shape and all(owners[s] < 2 for s in spans):
            part = _paired(Values.read(old.data, before), new, tensor)
            if part and np.isfinite(part.change()).all():
                yield part


def _paired(before: Values | None, new: Blob, tensor: Tensor) -> Part | None:
    after = Values.read(new.data, tensor)
    if not before or not after or before.kind != after.kind:
        return None
    if before.stored.shape[1:] == after.stored.shape[1:] and before.stored.ndim:
        before = _with_rows_of(before, after)
    if (before.stored.shape, before.scale.shape) != (after.stored.shape, after.scale.shape):
        return None
    axis = channel_axis(tensor) if after.scale.size > 1 else 0
    return Part(tensor, before, after, axis)


def _with_rows_of(old: Values, new: Values) -> Values:
    """Rows that a layer gained count as there already, because they are sent whole anyway."""

    def resized(before: Array, after: Array) -> Array:
        if before.shape[1:] != after.shape[1:] or len(before) == len(after):
            return before
        return np.concatenate([before[: len(after)], after[len(before) :]])

    scale, zero = resized(old.scale, new.scale), resized(old.zero, new.zero)
    return replace(old, stored=resized(old.stored, new.stored), scale=scale, zero=zero)
