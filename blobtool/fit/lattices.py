"""The values that a tensor can take cheaply: its old ones, moved by whole steps."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from blobtool.delta.grids import Reals
from blobtool.delta.steps import MOST_STEPS, Step, add_steps, steps_from
from blobtool.fit.parts import TensorPair
from blobtool.fit.rounding import Lattice
from blobtool.fit.values import to_bytes
from blobtool.model import Span

_SCALE_BITS = 32
_REROUNDING_BITS = 0.1
"""For each element, what it costs that the old values lie between a coarser grid's points."""
_COARSEST = 128
"""Times the tensor's own scale. Kernels can shift their sums only so far."""
_COARSENESS = 17
"""A squared step, in prices of a bit: 24 ln 2 is the best for evenly spread rounding errors."""


@dataclass(frozen=True)
class FloatSteps:
    part: TensorPair
    step: Step
    side_bits = 0.0

    def lattice(self) -> Lattice:
        """No value leaves the tensor's range, so none overflows and a variance stays positive."""
        part, size = self.part, self.step.size
        old, new = part.matrix(part.old.reals()), part.matrix(part.new.reals())
        ends = min(old.min(), new.min()), max(old.max(), new.max())
        reach = ~part.stays * (MOST_STEPS // 2)
        lowest, highest = (np.trunc((end - old) / size).clip(-reach, reach) for end in ends)
        return Lattice(new - old, np.array(size), lowest, highest)

    def edits(self, counts: Reals) -> Iterator[tuple[Span, bytes]]:
        part, old = self.part, self.part.old
        stored = add_steps(old.stored.ravel(), part.shaped(counts).ravel(), self.step, old.kind)
        yield part.tensor.data, to_bytes(stored, part.tensor.dtype)


@dataclass(frozen=True)
class IntegerSteps:
    part: TensorPair
    scale: Reals
    zero: Reals
    side_bits: float = 0
    """What the grid costs beyond the steps taken on it."""

    def _base(self) -> tuple[Reals, int, int]:
        """The old values on this grid, and the grid's ends."""
        highest = 2 ** min(self.part.new.kind.bits - 1, 52) - 1
        # Kernels may rely on symmetric weights never being -128.
        lowest = min(-highest, int(self.part.new.stored.min()))
        base = np.rint(self.part.old.reals() / self.scale + self.zero)
        return base.clip(lowest, highest), lowest, highest

    def lattice(self) -> Lattice:
        part, (base, lowest, highest) = self.part, self._base()
        change = part.matrix(part.new.reals() - (base - self.zero) * self.scale)
        base, moves = part.matrix(base), ~part.stays
        return Lattice(
            change, part.matrix(self.scale), (lowest - base) * moves, (highest - base) * moves
        )

    def edits(self, counts: Reals) -> Iterator[tuple[Span, bytes]]:
        tensor = self.part.tensor
        assert tensor.quantization
        yield tensor.data, to_bytes(self._base()[0] + self.part.shaped(counts), tensor.dtype)
        yield tensor.quantization.scale, self.scale.astype("<f4").tobytes()
        if (self.zero != self.part.new.zero).any():
            half = 1 << (self.part.new.kind.bits - 1) if tensor.dtype.startswith("u") else 0
            yield tensor.quantization.zero_point, (self.zero + half).astype("<i8").tobytes()
        spans = tensor.quantization.min, tensor.quantization.max
        is_kept = (self.scale == self.part.old.scale).ravel()
        for span, *both in zip(spans, self.part.old.ranges, self.part.new.ranges, strict=True):
            if len(both[0]) == len(both[1]) == 4 * is_kept.size:
                yield span, np.where(is_kept, *(np.frombuffer(v, "<u4") for v in both)).tobytes()


Steps = FloatSteps | IntegerSteps


def float_steps(part: TensorPair, weights: Reals, price: float) -> FloatSteps:
    """A step at which one more bit for each element is worth its price."""
    kind, largest = part.new.kind, float(np.abs(part.change()).max())
    size = _best_step(part, weights, price)
    # `diff` finds the step again only if the stored type can tell one step from the next.
    spacing = np.abs(part.new.reals()).mean() * 2.0 ** (kind.exponent_bits + 2 - kind.bits)
    return FloatSteps(part, next(steps_from(max(size, spacing, largest / 2**16, 2.0**-100))))


def coarser_grid(part: TensorPair, weights: Reals, price: float) -> IntegerSteps:
    """Scales at which one more bit for each element is worth its price, as for floats.

    Scales that repeat cost few bytes, so channels get the tensor's step times a power of two.
    """
    finest = part.new.scale
    usual = next(steps_from(max(_best_step(part, weights, price), 2.0**-100))).size
    by_channel = weights.reshape(finest.size, -1).mean(1).reshape(finest.shape)
    octaves = np.rint(np.log2(weights.mean() / (by_channel + 1e-200) + 1e-200) / 2).clip(-8, 8)
    lowest, highest = (np.ceil(np.log2(x / usual)) for x in (finest, _COARSEST * finest.max()))
    octaves = octaves.clip(lowest, highest)
    side_bits = 0 if part.is_from_zero else _REROUNDING_BITS * part.new.stored.size
    return IntegerSteps(part, np.asarray(usual * 2**octaves), part.new.zero, side_bits)


def _best_step(part: TensorPair, weights: Reals, price: float) -> float:
    largest = float(np.abs(part.change()).max())
    return min(math.sqrt(_COARSENESS * price / (weights.mean() + 1e-200)), 4 * largest)


def cheaper_grid(part: TensorPair, weights: Reals, price: float) -> IntegerSteps:
    """The old scale for each channel that it still serves, and the new one for the others."""
    old, new, quantization = part.old, part.new, part.tensor.quantization
    if quantization and not quantization.zero_point.size and (old.zero != new.zero).any():
        return IntegerSteps(part, new.scale, new.zero)
    change, step, lowest, highest = IntegerSteps(part, old.scale, old.zero).lattice()
    errors = weights * (change - np.rint(change / step).clip(lowest, highest) * step) ** 2
    lost = errors.reshape(old.scale.size, -1).sum(1).reshape(old.scale.shape)
    # On a new grid, every element of the channel costs about one more bit.
    is_kept = lost <= price * (_SCALE_BITS + change.size / old.scale.size)
    scale, zero = np.where(is_kept, [old.scale, old.zero], [new.scale, new.zero])
    return IntegerSteps(part, scale, zero)
