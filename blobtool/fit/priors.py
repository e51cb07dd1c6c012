"""What the weights alone say about curvature, and how far a measurement is trusted over that."""

from collections.abc import Sequence

import numpy as np

from blobtool.fit.curvature import Curvature, affordable, diagonal
from blobtool.fit.parts import RoundingUnit
from blobtool.runtimes.ports import Array

_OWN_SHARE = 0.3
"""How much of a guessed input is its own, beside what it shares with the others."""
_ROWS, _COLUMNS, _LAYERS = 1.0, 0.1, 3.0
"""The guess's weight in each part of a measurement that was made on noise."""
_ROW_FLOOR, _COLUMN_FLOOR = 2.5, 0.1


def guessed(units: Sequence[RoundingUnit]) -> list[Curvature]:
    return [_guess(*pair) for pair in zip(units, affordable(units), strict=True)]


def _guess(unit: RoundingUnit, is_full: bool) -> Curvature:
    """Training changes a row by a sum of inputs, so the changes show which inputs go together.

    Every layer is taken to matter equally, relative to the size of its weights.
    """
    weights, width = unit.weights, unit.weights.width
    columns: Array = np.ones(width)
    if is_full and not unit.is_depthwise:
        change = weights.change()
        change = change / (np.linalg.norm(change, axis=1, keepdims=True) + 1e-100)
        columns = _OWN_SHARE * np.eye(width) + change.T @ change * (width / len(change))
    if unit.bias:
        columns = np.pad(columns, (0, 1))
        diagonal(columns)[-1] = 2
    energies = np.square(weights.matrix(weights.new.reals())).sum(1)
    return Curvature(1 / (len(energies) * (energies + (energies.mean() or 1))), columns)


def hedged(
    found: Sequence[Curvature | None], units: Sequence[RoundingUnit], doubt: float
) -> list[Curvature]:
    """Other inputs will excite what the measured ones did not, so nothing is left free of cost.

    This also keeps the weights near the trained ones, which the next fine-tune starts from.
    A unit that was not measured gets the guess, at the usual level of those that were.
    """
    triples = list(zip(found, guessed(units), (unit.weights.width for unit in units), strict=True))
    ratios = [
        seen and _mean_cost(seen, w) / _mean_cost(guess, w) + 1e-100 for seen, guess, w in triples
    ]
    known = np.array(
        [(r, u.weights.new.stored.size) for r, u in zip(ratios, units, strict=True) if r]
    )
    if not known.size:
        return [guess for _, guess, _ in triples]
    levels, sizes = known.T
    usual = np.exp(sizes @ np.log(np.maximum(levels, levels.max() / 1e4)) / sizes.sum())
    results = []
    for (seen, guess, width), ratio in zip(triples, ratios, strict=True):
        if not seen or not ratio:
            results.append(guess.times(usual * (1 + doubt * _LAYERS)))
            continue
        mixed = _mixed(seen, guess, width, doubt)
        mass = _mean_cost(guess, width) * (ratio + doubt * _LAYERS * usual)
        results.append(mixed.times(mass / _mean_cost(mixed, width)))
    return results


def _mean_cost(curvature: Curvature, width: int) -> float:
    """What a squared error in one weight costs on average."""
    return float(diagonal(curvature.rows).mean() * diagonal(curvature.columns)[..., :width].mean())


def _mixed(seen: Curvature, guess: Curvature, width: int, doubt: float) -> Curvature:
    rows, columns = seen.rows.copy(), seen.columns.copy()
    down, across = diagonal(rows), diagonal(columns)
    by_row = guess.rows / guess.rows.mean()
    down += doubt * ((down.mean() or 1) * (_ROW_FLOOR + _ROWS * by_row) + down / 2)
    usual = across[..., :width].mean() + 1e-30
    across[..., width:] += doubt * _COLUMN_FLOOR * across[..., -1].mean() + 1e-30
    across[..., :width] += doubt * _COLUMN_FLOOR * across[..., :width].mean(-1, keepdims=True)
    if columns.ndim == 2:
        inputs = guess.columns[:width, :width]
        columns[:width, :width] += doubt * _COLUMNS * usual / diagonal(inputs).mean() * inputs
    else:
        across[..., :width] += (
            doubt * _COLUMNS * usual * (by_row[:, None] if across.ndim > 1 else 1)
        )
    return Curvature(rows, columns)
