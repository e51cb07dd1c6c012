"""How far a tensor moved, in the real numbers that its elements stand for."""

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass

import numpy as np

from blobtool.delta.coding import Template
from blobtool.delta.grids import Grid, Reals
from blobtool.delta.tasks import CodingTask, split

_RELATED_LIKENESS = 0.5
_ENOUGH_TO_JUDGE = 64
"""Fewer values than this can look unrelated by chance."""


@dataclass(frozen=True)
class Distance:
    """Sums over the elements that both versions have. The distances of tensors add up."""

    count: int = 0
    differing: int = 0
    """Elements whose stored bits differ."""
    moved: int = 0
    """Elements that are further apart than rounding to either grid explains."""
    old_energy: float = 0
    change_energy: float = 0
    old_roots: float = 0
    new_roots: float = 0
    shared_roots: float = 0
    """These three are taken of square roots, so that a few huge values do not decide."""

    @property
    def relative(self) -> float | None:
        """The change's length ÷ the old values' length."""
        if not self.old_energy:
            return None if self.change_energy else 0.0
        return math.sqrt(self.change_energy / self.old_energy)

    @property
    def likeness(self) -> float:
        """1 for the same values, and about 0 for unrelated ones."""
        both = math.sqrt(self.old_roots * self.new_roots)
        return self.shared_roots / both if both else float(not self.change_energy)

    @property
    def is_related(self) -> bool:
        return self.likeness >= _RELATED_LIKENESS

    @property
    def is_from_scratch(self) -> bool:
        return not self.is_related and self.count >= _ENOUGH_TO_JUDGE and bool(self.old_energy)


def total(distances: Iterable[Distance]) -> Distance:
    return Distance(*map(sum, zip(*map(astuple, distances), strict=True)))


def measure(old: Grid, new: Grid) -> Distance:
    """Over the rows and columns that both have. A band at a time, to bound the memory."""
    if old.kind != new.kind:
        same_shape = (old.rows, old.width) == (new.rows, new.width)
        most = max((1 << 19) // new.width, 1) if same_shape else 0
        firsts = range(0, new.rows, most) if most else ()
        bands = [[g.band(at, min(most, new.rows - at)) for g in (old, new)] for at in firsts]
        return total(_between(*pair) for pair in bands)
    parts = split(CodingTask(new, old, Template.WEIGHTS))
    return total(_between(part.old, part.new) for part in parts if part.old)


def _between(old: Grid, new: Grid) -> Distance:
    width = min(old.width, new.width)
    (before, old_step), (after, new_step) = _values(old, width), _values(new, width)
    differs = old.stored()[:, :width] != new.stored()[:, :width]
    return between_values(before, after, int(np.count_nonzero(differs)), old_step + new_step)


def between_values(before: Reals, after: Reals, differing: int, steps: Reals | float) -> Distance:
    """`steps` is the sum of the spacings of the two grids that the values lie on."""
    change = after - before
    old_root, new_root = (np.copysign(np.sqrt(np.abs(v)), v).ravel() for v in (before, after))
    return Distance(
        count=change.size,
        differing=differing,
        moved=int(np.count_nonzero(np.abs(change) > 0.51 * steps)),
        old_energy=float(np.vdot(before, before)),
        change_energy=float(np.vdot(change, change)),
        old_roots=float(old_root @ old_root),
        new_roots=float(new_root @ new_root),
        shared_roots=float(old_root @ new_root),
    )


def _values(grid: Grid, width: int) -> tuple[Reals, Reals]:
    """The real values, and the spacing of their grid."""
    values = grid.reals()[:, :width]
    if not grid.scales:
        return values, np.zeros(1)
    scales = grid.scale_values()[:, :width]
    return (values - grid.zero) * scales, np.abs(scales)
