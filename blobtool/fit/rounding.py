"""Rounds a matrix of changes to whole steps, trading errors in the outputs against bits.

Elements are rounded one after another. Each is first corrected for the errors made so far, as
far as the curvature says that it can stand in for them. So a few changes do the work of many.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from blobtool.delta.grids import Reals
from blobtool.fit.curvature import Curvature, diagonal
from blobtool.runtimes.ports import Array


@dataclass(frozen=True)
class Factor:
    """A curvature factor as mixᵀ · diag(weights) · mix, with its elements in `order`."""

    order: Array
    weights: Reals
    mix: Array | None
    """Lower triangular, with its diagonal of ones left out."""

    @classmethod
    def of(cls, factor: Array, order: Array) -> Self:
        if factor.ndim == 1:
            return cls(order, factor[order], None)
        backwards = order[::-1]
        root = np.linalg.cholesky(factor[..., backwards, :][..., backwards])[..., ::-1, ::-1]
        mix = np.tril(root.swapaxes(-1, -2) / diagonal(root)[..., None], -1)
        return cls(order, diagonal(root) ** 2, mix.astype(np.float32, order="C"))


class Lattice(NamedTuple):
    """Per element: the wanted change in real numbers, a step, and the range of steps."""

    change: Reals
    step: Reals
    lowest: Reals
    highest: Reals


class Rounded(NamedTuple):
    counts: Reals
    error: float


class Rounder:
    def __init__(self, curvature: Curvature, has_bias: bool, is_bias_first: bool) -> None:
        order = _order(curvature.columns)
        if has_bias:
            order = np.append(order[order != order.size - 1], order.size - 1)
        self._columns = Factor.of(curvature.columns, np.roll(order, is_bias_first))
        self._rows = Factor.of(curvature.rows, _order(curvature.rows))
        self._sorted = np.ix_(self._rows.order, self._columns.order)
        self._weights = self._rows.weights[:, None] * self._columns.weights

    @property
    def weights(self) -> Reals:
        """What each element's squared error costs, once later elements have made up for it."""
        return self._in_original_order(self._weights)

    def round(self, lattice: Lattice, prices: Reals) -> Rounded:
        """`prices` is what one step of each element costs, in the units of the error."""
        change, step, lowest, highest, prices = (
            np.broadcast_to(values, self._weights.shape)[self._sorted]
            for values in (*lattice, prices)
        )
        dead_zone = np.minimum(prices / (2 * self._weights * step**2 + 1e-300), 1e30)
        if self._columns.mix is None:
            counts = _nearest(change / step, dead_zone, lowest, highest)
            left = counts * step - change
        else:
            counts, left = self._sweep(np.stack([change, step, dead_zone, lowest, highest], 2))
        return Rounded(self._in_original_order(counts), float((self._weights * left**2).sum()))

    def _in_original_order(self, values: Reals) -> Reals:
        restored = np.empty_like(values)
        restored[self._sorted] = values
        return restored

    def _sweep(self, elements: Reals) -> tuple[Reals, Reals]:
        """An element waits for those above it and to its left, so a diagonal goes at once."""
        height, width, _ = elements.shape
        across, down = self._columns.mix, self._rows.mix
        assert across is not None
        counts, left = np.zeros((2, height, width))
        errors, mixed = np.zeros((height, width), "f4"), np.zeros((width, height), "f4")
        for front in range(height + width - 1):
            top, bottom = max(front - width + 1, 0), min(front + 1, height)
            rows = np.arange(top, bottom)
            columns, reach = front - rows, front - top
            mix = across[rows, columns] if across.ndim == 3 else across[columns]
            owed = in_row = np.einsum("ij,ij->i", errors[top:bottom, :reach], mix[:, :reach])
            if down is not None:
                owed = in_row + np.einsum("ij,ij->i", down[top:bottom], mixed[columns])
            change, step, dead_zone, lowest, highest = elements[rows, columns].T
            chosen = _nearest((change - owed) / step, dead_zone, lowest, highest)
            error = chosen * step - change
            counts[rows, columns], left[rows, columns] = chosen, error + owed
            errors[rows, columns], mixed[columns, rows] = error, error + in_row
        return counts, left


def _nearest(wanted: Reals, dead_zone: Reals, lowest: Reals, highest: Reals) -> Reals:
    shrunk = np.copysign(np.maximum(np.abs(wanted) - dead_zone, 0), wanted)
    return np.asarray(np.minimum(np.maximum(np.rint(shrunk), lowest), highest))


def _order(factor: Array) -> Array:
    """What matters most comes last, to carry the change that the others drop."""
    return np.argsort(np.atleast_2d(diagonal(factor)).sum(0), kind="stable")
