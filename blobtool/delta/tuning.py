"""Prices a coding on a sample of its tensor, and moves each setting while that saves bits."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from blobtool.delta.coding import PLAIN_NUMBERS, SCRATCH, Coding, Origin, SameFlags, Template
from blobtool.delta.encoder import Encoder
from blobtool.delta.grids import Grid
from blobtool.delta.tasks import CodingTask

SAMPLE = 3072
"""Coded elements that a trial covers, so that planning takes little longer than encoding."""
_FIELD_BITS = 8
_CHOICES = {
    "shape": (0, 1, 2, 3),
    "row_prior": (0, 2, 4, 6, 9),
    "row_limit": (2, 4, 6, 9),
    "column_prior": (0, 7, 5, 3, 1),
}


class PricedCoding(NamedTuple):
    """A coding, and the bits that it takes for the tensor's first rows."""

    bits: float
    coding: Coding
    rows: int


def sample_rows(coding: Coding, elements: int = SAMPLE) -> int:
    settings, same_rows = coding.settings, coding.predictors.same_rows
    wanted = max(elements // settings.width, 1 if settings.width > SCRATCH else 12)
    if same_rows is not None:
        wanted = int(np.searchsorted(np.cumsum(~same_rows), wanted)) + 1
    return min(wanted, settings.rows)


def sample_bits(encoder: Encoder, coding: Coding, rows: int, limit: float = math.inf) -> float:
    if coding.settings.rows == 1 and coding.settings.width > 2 * SAMPLE:
        coding = coding.narrowed(2 * SAMPLE)
    return encoder.try_tensor(coding, rows, limit)


def is_pruned(grid: Grid, rows: int) -> bool:
    """Whether the first rows are mostly zeros. They then say little about the others."""
    return 2 * int(np.count_nonzero(grid.band(0, rows).stored())) < rows * grid.width


def tuned(encoder: Encoder, task: CodingTask, start: PricedCoding) -> PricedCoding:
    if start.coding.template == Template.PRODUCTS:
        return start
    return _Tuner(encoder, task, start).tuned()


class _Tuner:
    def __init__(self, encoder: Encoder, task: CodingTask, start: PricedCoding) -> None:
        self._encoder, self._task = encoder, task
        self._bits, self._coding, self._rows = start
        self._template = encoder.template(start.coding.template)
        self._is_long = task.new.rows >= 4 * start.rows and not is_pruned(task.new, start.rows)
        self._bits -= self._settings_discount(start.coding)

    def tuned(self) -> PricedCoding:
        for changes in self._switches():
            self._improves(changes)
        if self._coding.settings.shape != PLAIN_NUMBERS:
            for name in self._tunable():
                self._tune_setting(name)
        return PricedCoding(self._bits, self._coding, self._rows)

    def _improves(self, changes: Mapping[str, int]) -> bool:
        coding = self._coding.but(**changes)
        settings = coding.settings
        columns = (settings.columns or settings.width) if settings.column_prior else 0
        if settings == self._coding.settings or columns + settings.rank * settings.width > SCRATCH:
            return False
        rebate = self._settings_discount(coding)
        bits = sample_bits(self._encoder, coding, self._rows, self._bits + rebate) - rebate
        if bits >= self._bits:
            return False
        self._coding, self._bits = coding, bits
        return True

    def _settings_discount(self, coding: Coding) -> float:
        """Leaving the template costs the same for any size, so it weighs too much in a sample."""
        if not self._is_long:
            return 0
        changed = (getattr(coding.settings, n) != getattr(self._template, n) for n in _CHOICES)
        return _FIELD_BITS * sum(changed)

    def _switches(self) -> Iterator[dict[str, int]]:
        grid = self._task.new
        is_plain = self._coding.settings.shape == PLAIN_NUMBERS
        if is_plain or grid.rows == 1:
            yield {"shape": 2 if is_plain else PLAIN_NUMBERS}
        for flag in SameFlags.OTHER, SameFlags.ZERO, SameFlags.PEAK:
            same = self._coding.settings.same
            if (same | self._template.same) & flag or self._has_elements_for(flag):
                yield {"same": same ^ flag}
        yield {"level": self._template.level}
        if grid.rows > 1 and grid.period:
            yield {"columns": grid.period, "column_prior": self._coding.settings.column_prior or 3}

    def _has_elements_for(self, flag: SameFlags) -> bool:
        """Without a source, all old elements are zeros."""
        old, origin = self._task.old, self._coding.settings.origin
        if flag != SameFlags.ZERO:
            return origin != Origin.NOTHING and (
                flag == SameFlags.OTHER or self._task.new.kind.bits <= 8
            )
        return not old or origin != Origin.SOURCE or not old.stored()[: self._rows].all()

    def _tunable(self) -> list[str]:
        if self._task.new.rows > 1:
            return list(_CHOICES)
        is_short = self._task.new.width <= 256 and not self._task.is_opaque
        return ["shape"] if is_short else ["shape", "row_limit"]

    def _tune_setting(self, name: str) -> None:
        value, choices = getattr(self._coding.settings, name), _CHOICES[name]
        if name == "row_limit":  # A limit that a row's evidence never reaches changes nothing.
            most = self._task.new.width + 2**self._coding.settings.row_prior
            choices = tuple(n for n in choices if n == value or 2 ** min(n, value) < most)
        start = min(range(len(choices)), key=lambda index: abs(choices[index] - value), default=0)
        for direction in 1, -1:
            index = start + direction
            while 0 <= index < len(choices) and self._improves({name: choices[index]}):
                index += direction
            if index != start + direction:
                return
