"""Decides whether a model is worse than an earlier one by more than its user allows.

A class often has only dozens of samples, so that a better model loses one or two of them by
chance. Unless the user sets a limit for classes, a class therefore fails only if its loss is also
too large for chance. That is McNemar's test, on the samples where the two models differ.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from blobtool.errors import BlobtoolError
from blobtool.evaluation.figures import ERRORS, Figures
from blobtool.runtimes.ports import Array

_GATED = ("accuracy", "auc", "score", *ERRORS)
_ROUNDING = 1e-9
_LARGEST_BARE_DROP = 0.1
_DEVIATIONS = 2


class AllowedDrops(NamedTuple):
    overall: float
    by_class: float | None


class Drop(NamedTuple):
    """A figure that got worse by more than was allowed."""

    figure: str
    old: float
    new: float


def find_drops(old: Figures, new: Figures, limits: AllowedDrops) -> Iterator[Drop]:
    """Shares may fall by so many points. Errors may grow by that part of themselves."""
    for name in (name for name in _GATED if name in old.metrics and name in new.metrics):
        before, after, limit = old.metrics[name], new.metrics[name], limits.overall
        loss = after - before * (1 + limit) if name in ERRORS else before - after - limit
        if loss > _ROUNDING * abs(before):
            yield Drop(name, before, after)
    if old.answers and new.answers:
        yield from _class_drops(old, new, limits)


def _class_drops(old: Figures, new: Figures, limits: AllowedDrops) -> Iterator[Drop]:
    assert old.answers and new.answers
    before, after, truth = old.answers.given, new.answers.given, new.answers.true
    limit = limits.overall if limits.by_class is None else limits.by_class
    for number, (was, now) in enumerate(zip(old.classes, new.classes, strict=True)):
        for name, high, low, rows in (
            ("recall", was.recall, now.recall, truth == number),
            ("precision", was.precision, now.precision, truth != number),
        ):
            if high is not None and low is not None and high - low > limit + _ROUNDING:
                right = (
                    (given[rows] == number) == (truth[rows] == number) for given in (before, after)
                )
                if limits.by_class is not None or 2 * low <= high or _is_beyond_chance(*right):
                    yield Drop(f"{name} of class {now.name}", high, low)


def _is_beyond_chance(was_right: Array, is_right: Array) -> bool:
    lost, gained = int((was_right & ~is_right).sum()), int((is_right & ~was_right).sum())
    return lost > gained and (lost - gained) ** 2 >= _DEVIATIONS**2 * (lost + gained)


def drop_limits(
    overall: float | str | None, by_class: float | str | None, has_old: bool
) -> AllowedDrops | None:
    if overall is None and by_class is None:
        return None
    if overall is None or not has_old:
        raise BlobtoolError("to fail on a drop, give both --against OLD and --max-drop.")
    return AllowedDrops(_parse(overall), None if by_class is None else _parse(by_class))


def _parse(drop: float | str) -> float:
    """1%, or 0.01. Typed without its sign, 0.5 could be 0.5% or 50%, so that is refused."""
    if not isinstance(drop, str):
        if 0 <= drop < 1:
            return drop
    elif found := re.fullmatch(r"\s*(\d{0,3}[.,]?\d{1,9})\s*(%?)\s*", drop):
        number = float(found[1].replace(",", "."))
        if number <= (100 if found[2] else _LARGEST_BARE_DROP):
            return number / 100 if found[2] else number
    raise BlobtoolError(f"'{drop}' is not a largest drop. Write it as a percentage, like 1%.")
