"""How much an error in a layer's weights costs in the model's outputs.

For a matrix of errors E the cost is trace(Eᵀ · rows · E · columns). The two factors come from
the weights' gradients, sample by sample, along random directions of the outputs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from blobtool.fit.network import Network, NotFollowed, Tensors
from blobtool.fit.parts import RoundingUnit
from blobtool.runtimes.ports import Array

_BATCH_FLOATS = 1 << 22
_MOST_MULTIPLICATIONS = 1 << 31
"""The multiplications that one rounding of all layers may spend on passing errors along."""
_WIDEST = 2400


@dataclass(frozen=True)
class Curvature:
    """A factor with one axis holds only its diagonal. A bias is the last column."""

    rows: Array
    columns: Array
    """With three axes there is one for each row, as a depthwise layer's rows share no input."""

    def times(self, factor: float) -> "Curvature":
        return Curvature(self.rows * factor, self.columns)

    def error(self, errors: Array) -> float:
        if self.columns.ndim == 3:
            across = np.einsum("rc,rcd->rd", errors, self.columns)
        else:
            across = errors @ self.columns if self.columns.ndim == 2 else errors * self.columns
        down = self.rows @ errors if self.rows.ndim == 2 else self.rows[:, None] * errors
        return float(np.vdot(across, down))


def diagonal(factor: Array) -> Array:
    """A view that can be written to."""
    return factor if factor.ndim == 1 else np.einsum("...ii->...i", factor)


def affordable(units: Sequence[RoundingUnit]) -> list[bool]:
    """Whether each layer gets whole factors. The largest layers of a large model do not."""
    shapes = np.reshape([(float(u.weights.rows), u.weights.width) for u in units], (-1, 2))
    work = shapes.prod(1) * shapes.sum(1)
    spent = np.sort(work).cumsum()[work.argsort(kind="stable").argsort()]
    return [bool(fits) for fits in (spent <= _MOST_MULTIPLICATIONS) & (shapes.max(1) <= _WIDEST)]


class _GradientSums:
    def __init__(self, unit: RoundingUnit, is_full: bool) -> None:
        self._unit, self._is_full, self._count = unit, is_full, 0
        self._rows: Array = np.zeros(())
        self._columns: Array = np.zeros(())

    def add(self, g: Array) -> None:
        """Takes one matrix for each sample."""
        if not self._is_full:
            squares = np.einsum("nrc,nrc->rc", g, g)
            rows, columns = squares.sum(1), squares.sum(0)
        elif self._unit.is_depthwise:
            rows, columns = np.ones(g.shape[1]), g.transpose(1, 2, 0) @ g.transpose(1, 0, 2)
        else:
            tall, wide = g.reshape(-1, g.shape[2]), g.transpose(1, 0, 2).reshape(g.shape[1], -1)
            rows, columns = wide @ wide.T, tall.T @ tall
        self._count += len(g)
        self._rows = self._rows + rows.astype(np.float64)
        self._columns = self._columns + columns.astype(np.float64)

    def curvature(self) -> Curvature | None:
        """Each factor holds the layer's whole weight, so one of them is divided by it."""
        if not self._count:
            return None
        rows, columns = self._rows, self._columns
        if not (np.isfinite(rows).all() and np.isfinite(columns).all()):
            raise NotFollowed("a model whose values overflow")
        total = rows[0] if columns.ndim == 3 else diagonal(rows).sum()
        return Curvature(rows / (total or 1), columns / self._count)


def measured(
    network: Network, units: Sequence[RoundingUnit], given: Tensors
) -> list[Curvature | None]:
    """None for the units that the network cannot reach from these tensors."""
    sums = [_GradientSums(*pair) for pair in zip(units, affordable(units), strict=True)]
    for batch, found in _gradients(network, given):
        for unit, total in zip(units, sums, strict=True):
            if unit.weights.tensor.subgraph == 0 and unit.weights.tensor.index in found:
                matrices = [
                    part.matrix(found[part.tensor.index])
                    if part.tensor.index in found
                    else np.zeros((batch, part.rows, part.width), np.float32)
                    for part in unit.parts
                ]
                total.add(np.concatenate(matrices, axis=2))
    return [total.curvature() for total in sums]


def _gradients(network: Network, given: Tensors) -> Iterator[tuple[int, dict[int, Array]]]:
    random, batch = np.random.default_rng(0), max(_BATCH_FLOATS // network.floats, 1)
    count = min(map(len, given.values()))
    for first in range(0, count, batch):
        run = network.forward({at: x[first : first + batch] for at, x in given.items()})
        seeds = {}
        for index, is_softmax in network.ends(run).items():
            seed = random.choice(np.array([-1, 1], np.float32), run.values[index].shape)
            seeds[index] = seed - seed.mean(-1, keepdims=True) if is_softmax else seed
        yield min(batch, count - first), network.backward(run, seeds)
