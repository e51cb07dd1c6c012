"""Fits one layer at a given price of a bit."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from blobtool.delta.grids import Reals
from blobtool.fit.curvature import Curvature
from blobtool.fit.lattices import IntegerSteps, Steps, cheaper_grid, float_steps
from blobtool.fit.parts import Part, Unit
from blobtool.fit.rounding import Lattice, Rounder
from blobtool.model import Span

_FIRST_SLOPE = 2.0
_CHARGED = 0.6
"""The share of a step's bits that is charged. All would shrink every change, update on update."""
_TENSOR_BITS = 64
"""What it costs to change a tensor at all."""


class Outcome(NamedTuple):
    cost: float
    """The error, plus the price of the bits."""
    steps: Sequence[Steps]
    counts: Sequence[Reals]

    def edits(self) -> dict[Span, bytes]:
        pairs = zip(self.steps, self.counts, strict=True)
        return dict(edit for steps, counts in pairs for edit in steps.edits(counts))


class LayerFitter:
    def __init__(self, unit: Unit, curvature: Curvature) -> None:
        self.unit, self._curvature = unit, curvature
        self.gap = curvature.error(np.hstack([part.change() for part in unit.parts]))
        # A bias can make up for the weights' errors, or stay as it is and leave it to them.
        has_bias = unit.bias is not None
        holds = [False, True] if has_bias and curvature.columns.ndim > 1 else [False]
        self._rounders = {held: Rounder(curvature, has_bias, held) for held in holds}

    def best(self, price: float, input_ratio: float) -> Outcome:
        outcomes = (o for held in self._rounders for o in self._tries(held, price, input_ratio))
        return min(outcomes, key=lambda outcome: outcome.cost)

    def _tries(self, holds_bias: bool, price: float, input_ratio: float) -> Iterator[Outcome]:
        """What a step costs depends on how many are taken, so a first rounding finds that out."""
        rounder, width = self._rounders[holds_bias], self.unit.weights.width
        steps = self._steps(rounder.weights, price, input_ratio)
        lattice = _joined([choice.lattice() for choice in steps])
        if holds_bias:
            lattice.lowest[:, width:] = lattice.highest[:, width:] = 0

        def outcome(counts: Reals, error: float) -> Outcome:
            apart = np.split(counts, [width], axis=1)[: len(steps)]
            return Outcome(error + price * sum(map(_bits, apart)), steps, apart)

        yield outcome(np.zeros_like(lattice.change), self._curvature.error(lattice.change))
        slopes = np.where(np.arange(lattice.change.shape[1]) < width, _FIRST_SLOPE, 0)
        for _ in range(0 if all(part.is_same for part in self.unit.parts) else 2):
            yield (found := outcome(*rounder.round(lattice, price * slopes)))
            slopes = np.concatenate([np.full(c.shape[1], _slope(c)) for c in found.counts])

    def _steps(self, weights: Reals, price: float, input_ratio: float) -> list[Steps]:
        unit, width = self.unit, self.unit.weights.width
        first = self._own_steps(unit.weights, weights[:, :width], price)
        if not unit.bias:
            return [first]
        if unit.bias.is_float:
            return [first, float_steps(unit.bias, weights[:, width:], price)]
        return [first, _bias_grid(unit.bias, first, input_ratio)]

    def _own_steps(self, part: Part, weights: Reals, price: float) -> Steps:
        if part.is_float:
            return float_steps(part, weights, price)
        if self.unit.operator:
            return cheaper_grid(part, weights, price)
        return IntegerSteps(part, part.new.scale, part.new.zero)


def _bias_grid(bias: Part, weights: Steps, input_ratio: float) -> IntegerSteps:
    """Runtimes require the input's scale × the weights'. Where that is the old one, exactly."""
    scale = bias.new.scale * input_ratio
    if isinstance(weights, IntegerSteps):
        scale = scale * (weights.scale / weights.part.new.scale).ravel()
    scale = np.where(np.abs(scale / bias.old.scale - 1) < 3e-7, bias.old.scale, scale)
    return IntegerSteps(bias, scale.astype(np.float32).astype(np.float64), bias.new.zero)


def _joined(lattices: Sequence[Lattice]) -> Lattice:
    fields = zip(*(np.broadcast_arrays(*lattice) for lattice in lattices), strict=True)
    return Lattice(*map(np.hstack, fields))


def _slope(counts: Reals) -> float:
    """The bits for each further step, if the counts fall off geometrically."""
    mean = (np.abs(counts).sum() + 0.5) / counts.size
    return _CHARGED * float(np.log2((np.sqrt(1 + mean**2) + 1) / mean))


def _bits(counts: Reals) -> float:
    """Roughly what the codec takes: the entropy of each count's length, and then its digits."""
    lengths = np.frexp(counts)[1].ravel()
    if not lengths.any():
        return 0
    seen = np.unique(lengths, return_counts=True)[1]
    return float(_TENSOR_BITS + lengths.sum() - seen @ np.log2(seen / lengths.size))
