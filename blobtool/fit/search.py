"""Searches for a price of a bit. Patches shrink as it rises, though not strictly."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from blobtool.blob import Blob

_TRIALS = 14
_FULL_ENOUGH = 0.99
_USUAL_SLOPE, _FLATTEST = -0.4, -0.1
"""Of log size against log price."""
_LONGEST_STEP = 4.0
_FINEST_STEP = 0.01
_AGREEMENT_STEP, _AGREEMENT_HALVINGS = 2.0, 4
_BACK_OFF = 0.3


class Trial(NamedTuple):
    blob: Blob
    size: int
    """Of the real patch."""
    has_moved: bool = True
    error: float = 0
    """As estimated for the candidate."""


Attempt = Callable[[float], Trial]


def within_budget(attempt: Attempt, price: float, budget: int, floor: Trial) -> Trial:
    """The trial at the lowest price that was found to fit, or `floor`."""
    best, at = floor, math.log(price)
    low, high = -math.inf, math.inf
    seen: list[tuple[float, float]] = []
    for _ in range(_TRIALS):
        trial = attempt(math.exp(at))
        if trial.size > budget:
            low = at
        else:
            best, high = trial, at
        if _FULL_ENOUGH * budget <= trial.size <= budget or high - low < _FINEST_STEP:
            break
        seen.append((at, math.log(trial.size / (budget * (1 + _FULL_ENOUGH) / 2))))
        at = _next_guess(seen, low, high)
    return best


def _next_guess(seen: list[tuple[float, float]], low: float, high: float) -> float:
    """Along the line through the last two trials, unless that leaves the bracket."""
    (at, excess), slope = seen[-1], _USUAL_SLOPE
    if len(seen) > 1:
        slope = min((excess - seen[-2][1]) / (at - seen[-2][0]), _FLATTEST)
    guess = at - max(min(excess / slope, _LONGEST_STEP), -_LONGEST_STEP)
    return guess if low < guess < high else (low + high) / 2


def good_enough(
    attempt: Attempt, price: float, passes: Callable[[Trial], bool], exact: Trial
) -> Iterator[Trial]:
    """The smallest trial that was found to pass, then ever larger ones that do, then `exact`."""
    at, best = _boundary(attempt, math.log(price), passes, exact.size)
    if best:
        yield best
        for number in range(1, _TRIALS):
            at -= _BACK_OFF * number
            trial = attempt(math.exp(at))
            if trial.size >= exact.size:
                break
            if passes(trial):
                yield trial
    yield exact


def _boundary(
    attempt: Attempt, at: float, passes: Callable[[Trial], bool], limit: int
) -> tuple[float, Trial | None]:
    low, high, best = -math.inf, math.inf, None
    for _ in range(_TRIALS):
        trial = attempt(math.exp(at))
        if trial.size >= limit:
            low = at
        elif passes(trial):
            low, best = at, trial
        else:
            high = at
        if high - low < 1.01 * _AGREEMENT_STEP / 2**_AGREEMENT_HALVINGS:
            break
        at = min(max((low + high) / 2, at - _AGREEMENT_STEP), at + _AGREEMENT_STEP)
    return low, best
