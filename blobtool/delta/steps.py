"""Floats that moved by whole steps: value = old + count × step, rounded once.

`fit` makes such tensors, and `diff` finds the step again from the two blobs alone.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from blobtool.delta import _codec
from blobtool.delta.grids import ElementType, Grid, Reals, median

MOST_STEPS = 1 << 20
_MANTISSAS = (7, 6, 5, 4)
_FINEST = 64
"""A step is looked for down to this share of the smallest change."""
_SAMPLE = 48


class Step(NamedTuple):
    """mantissa × 2^exponent, with a mantissa from 4 to 7."""

    mantissa: int
    exponent: int

    @property
    def size(self) -> float:
        return math.ldexp(self.mantissa, self.exponent)


def steps_from(size: float) -> Iterator[Step]:
    """Every step that is at most `size`, largest first."""
    for exponent in range(math.frexp(size)[1] - 3, -160, -1):
        steps = (Step(mantissa, exponent) for mantissa in _MANTISSAS)
        yield from (step for step in steps if step.size <= size)


def add_steps(
    stored: NDArray[Any], counts: NDArray[Any], step: Step, kind: ElementType
) -> NDArray[Any]:
    """Bit patterns moved by `counts` steps, exactly as a device computes them."""
    values = stored.astype(np.int32, order="C")
    units = np.ascontiguousarray(counts.astype(np.int32) * np.int32(step.mantissa))
    fraction_bits = kind.bits - 1 - kind.exponent_bits
    _codec.add_steps(values.data, units.data, step.exponent, fraction_bits, kind.exponent_bits)
    return values.astype(stored.dtype)


def find_step(old: Grid | None, new: Grid, change: Reals) -> tuple[Step, NDArray[np.int32]] | None:
    """The largest step that explains every element, with the counts. Without `old`, from zero."""
    moved = np.flatnonzero(change)
    if not moved.size:
        return None
    after = new.stored().ravel()
    before = old.stored().ravel() if old else np.zeros_like(after)
    sizes = np.abs(change.ravel()[moved])
    smallest, largest = float(sizes.min()), float(sizes.max())
    sample = moved[:: moved.size // _SAMPLE + 1]
    least = max(smallest / _FINEST, largest / MOST_STEPS)
    steps = list(itertools.takewhile(lambda step: step.size >= least, steps_from(2 * smallest)))
    for step in _plausible(steps, change.ravel()[sample], after[sample], new.kind):
        picked = before[sample], after[sample], change.ravel()[sample]
        if _counts(*picked, step, new.kind) is not None:
            counts = _counts(before, after, change.ravel(), step, new.kind)
            if counts is not None:
                return step, counts.reshape(change.shape)
    return None


def _plausible(
    steps: list[Step], change: Reals, after: NDArray[Any], kind: ElementType
) -> list[Step]:
    """Those of which each change is a multiple, but for the rounding of the new value.

    A step far finer than that rounding would save nothing.
    """
    fraction_bits = kind.bits - 1 - kind.exponent_bits
    exponents = np.maximum(after >> fraction_bits & (1 << kind.exponent_bits) - 1, 1)
    spacing = np.ldexp(1.0, exponents + 1 - (1 << kind.exponent_bits - 1) - fraction_bits)
    sizes = np.array([step.size for step in steps])[:, None]
    fits = (np.abs(change - np.rint(change / sizes) * sizes) <= spacing).all(axis=1)
    return list(itertools.compress(steps, fits & (4 * sizes[:, 0] >= median(spacing))))


def _counts(
    before: NDArray[Any], after: NDArray[Any], change: Reals, step: Step, kind: ElementType
) -> NDArray[np.int32] | None:
    counts = np.rint(change / step.size).astype(np.int32)
    wrong = np.flatnonzero(add_steps(before, counts, step, kind) != after)
    if 4 * wrong.size > counts.size + 8:
        return None
    # Where rounding was coarser than the step, the nearest count can be one off.
    for nudge in 1, -2:
        counts[wrong] += nudge
        wrong = wrong[add_steps(before[wrong], counts[wrong], step, kind) != after[wrong]]
    return None if wrong.size else counts
