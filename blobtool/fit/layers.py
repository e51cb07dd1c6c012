"""Fits one layer at a given price of a bit."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from blobtool.delta.grids import Reals
from blobtool.fit.curvature import Curvature
from blobtool.fit.lattices import IntegerSteps, Steps, cheaper_grid, coarser_grid, float_steps
from blobtool.fit.parts import RoundingUnit, TensorPair
from blobtool.fit.rounding import Lattice, Rounder
from blobtool.model import Span

_FIRST_SLOPE = 2.0
_CHARGED_SHARE = 0.6
"""The share of a step's bits that is charged. All would shrink every change, update on update."""
_TENSOR_BITS = 64
"""What it costs to change a tensor at all."""
_WORTH_RESCALING = 2.0
_FEWEST_STEPS = 0.25
"""Weights that moved by less of a coarse step would lose more by the new grid than they gain."""


class RoundedLayer(NamedTuple):
    error: float
    bits: float
    steps: Sequence[Steps]
    counts: Sequence[Reals]

    def edits(self) -> dict[Span, bytes]:
        pairs = zip(self.steps, self.counts, strict=True)
        return dict(edit for steps, counts in pairs for edit in steps.edits(counts))


class LayerFitter:
    def __init__(self, unit: RoundingUnit, curvature: Curvature) -> None:
        self.unit, self._curvature = unit, curvature
        self.gap = curvature.error(np.hstack([part.change() for part in unit.parts]))
        # A bias can make up for the weights' errors, or stay as it is and leave it to them.
        has_bias = unit.bias is not None
        may_stay = has_bias and curvature.columns.ndim > 1 and not unit.weights.is_from_zero
        holds = [False, True] if may_stay else [False]
        self._rounders = {held: Rounder(curvature, has_bias, held) for held in holds}

    def best(self, price: float, input_ratio: float) -> RoundedLayer:
        outcomes = (
            outcome
            for holds_bias, rounder in self._rounders.items()
            for steps in self._choices(rounder.weights, price, input_ratio)
            for outcome in self._roundings(steps, holds_bias, price)
        )
        return min(outcomes, key=lambda outcome: outcome.error + price * outcome.bits)

    def _roundings(
        self, steps: list[Steps], holds_bias: bool, price: float
    ) -> Iterator[RoundedLayer]:
        """What a step costs depends on how many are taken, so a first rounding finds that out."""
        rounder, width = self._rounders[holds_bias], self.unit.weights.width
        lattice = _joined([choice.lattice() for choice in steps])
        if holds_bias:
            lattice.lowest[:, width:] = lattice.highest[:, width:] = 0

        def outcome(counts: Reals, error: float) -> RoundedLayer:
            apart = np.split(counts, [width], axis=1)[: len(steps)]
            return RoundedLayer(error, sum(map(_bits, apart)) + steps[0].side_bits, steps, apart)

        yield outcome(np.zeros_like(lattice.change), self._curvature.error(lattice.change))
        slopes = np.where(np.arange(lattice.change.shape[1]) < width, _FIRST_SLOPE, 0)
        for _ in range(0 if all(part.is_same for part in self.unit.parts) else 2):
            yield (found := outcome(*rounder.round(lattice, price * slopes)))
            slopes = np.concatenate([np.full(c.shape[1], _slope(c)) for c in found.counts])

    def _choices(self, weights: Reals, price: float, input_ratio: float) -> Iterator[list[Steps]]:
        """The steps that are worth trying, for the weights and the bias."""
        bias, width = self.unit.bias, self.unit.weights.width
        for first in self._weight_steps(weights[:, :width], price):
            if not bias:
                yield [first]
            elif bias.is_float:
                yield [first, float_steps(bias, weights[:, width:], price)]
            else:
                yield [first, _bias_grid(bias, first, input_ratio)]

    def _weight_steps(self, weights: Reals, price: float) -> Iterator[Steps]:
        part = self.unit.weights
        if part.is_float:
            yield float_steps(part, weights, price)
        elif not self.unit.may_rescale:
            yield IntegerSteps(part, part.new.scale, part.new.zero)
        else:
            coarse = coarser_grid(part, weights, price)
            coarseness = np.median(coarse.scale / part.new.scale)
            if not part.is_from_zero or coarseness < _WORTH_RESCALING:
                yield cheaper_grid(part, weights, price)
            moved = np.abs(part.change() / part.matrix(coarse.scale)).mean()
            if coarseness >= _WORTH_RESCALING and (part.is_from_zero or moved > _FEWEST_STEPS):
                yield coarse


def _bias_grid(bias: TensorPair, weights: Steps, input_ratio: float) -> IntegerSteps:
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
    return _CHARGED_SHARE * float(np.log2((np.sqrt(1 + mean**2) + 1) / mean))


def _bits(counts: Reals) -> float:
    """Roughly what the codec takes: the entropy of each count's length, and then its digits."""
    lengths = np.frexp(counts)[1].ravel()
    if not lengths.any():
        return 0
    seen = np.unique(lengths, return_counts=True)[1]
    return float(_TENSOR_BITS + lengths.sum() - seen @ np.log2(seen / lengths.size))
