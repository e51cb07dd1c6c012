"""Adds the predictors that suit a tensor to a first guess."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from blobtool.delta import regression
from blobtool.delta.coding import CHUNK, RANK_MAX, ROWS_BACK, SCRATCH, Coding, SameFlags
from blobtool.delta.grids import Grid
from blobtool.delta.guesses import Guess

_FEWEST_CHANGES = 128
"""Changed elements below which no predictor repays its own values."""
_LARGEST_CHANGE = 2.0**16
"""The decoder's sums wrap beyond this, so larger changes are not worth fitting."""


def with_same_rows(coding: Coding, same_rows: NDArray[np.bool_]) -> Coding:
    coding = coding.but(same=coding.settings.same | SameFlags.ROW)
    return replace(coding, predictors=replace(coding.predictors, same_rows=same_rows))


def with_predictors(guess: Guess, grid: Grid, behind: int) -> Coding | None:
    """None if nothing is likely to pay. Predictors reach at most `behind` elements back."""
    coding = guess.coding
    same_rows = coding.predictors.same_rows
    live = np.arange(grid.rows) if same_rows is None else np.flatnonzero(~same_rows)
    if live.size * grid.width < _FEWEST_CHANGES or grid.width < 8:
        return None
    reach = behind - CHUNK
    seen = np.clip(guess.change, -_LARGEST_CHANGE, _LARGEST_CHANGE).astype(np.float32)
    if np.count_nonzero(np.abs(seen) > 0.5) < _FEWEST_CHANGES:
        return None
    rest: regression.Matrix = seen.copy()
    settings, found = coding.settings, coding.predictors
    if guess.scaled is not None:
        scaled = np.clip(guess.scaled[live], -(2.0**23), 2.0**23).astype(np.float32)
        if gains := regression.fit_gains(seen[live], scaled):
            settings = settings._replace(gain=gains[0])
            found = replace(found, gains=_for_all_rows(gains[1], live, grid.rows))
            rest[live] = gains[2]
    lags = regression.fit_lags(rest[live], max(reach, CHUNK))
    rest, found = regression.without_lags(rest, seen, lags), replace(found, lags=lags)
    if same_rows is not None:
        rest[same_rows] = 0
    if live.size >= 8:
        room = SCRATCH // grid.width - 1
        basis = regression.fit_basis(rest[live], min(room, RANK_MAX)) if room > 0 else None
        beside = [rest, seen]
        if basis:
            beside = [part - basis.explained(part @ basis.solver) for part in beside]
        rows_back = min(reach // grid.width, ROWS_BACK)
        can_tap = rows_back > 0 and grid.width > CHUNK + 1
        if can_tap and (taps := regression.fit_taps(beside[0], beside[1], rows_back)):
            settings, found = settings._replace(taps=taps[0]), replace(found, taps=taps[1])
            rest = rest - regression.tapped(seen, *taps)
        if basis:
            settings = settings._replace(rank=len(basis.scales))
            vectors = np.column_stack([basis.scales, basis.vectors])
            found = replace(found, basis=vectors, factors=basis.factors(rest))
    if settings == coding.settings and not lags:
        return None
    return replace(coding, settings=settings, predictors=found)


def _for_all_rows(
    values: NDArray[np.int64], live: NDArray[np.int64], rows: int
) -> NDArray[np.int64]:
    spread = np.zeros(rows, np.int64)
    spread[live] = values
    return spread
