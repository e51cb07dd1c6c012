"""One way to code a tensor: the settings and per-row values of the patch's tensor operation.

Residuals are coded under one of four heavy-tailed curves, whose width is tracked for each row and
column. Tables of counts would not fit in the decoder's memory. They would also learn too slowly,
since most tensors of a small model have only a few thousand elements.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint32]
Integers = NDArray[np.int64]

SCRATCH = 1024
"""Bytes that a decoder has for a tensor's column levels and basis together."""
CHUNK, RANK_MAX, ROW_TAPS, ROWS_BACK, LAG_TAPS = 16, 8, 6, 256, 4
LOWEST_LEVEL, HIGHEST_LEVEL = -9, 29
PLAIN_NUMBERS = 4
"""The shape for residuals that follow no bell curve."""
NO_WORDS: Words = np.zeros(0, np.uint32)


class Template(IntEnum):
    WEIGHTS, BIASES, SCALES, PRODUCTS = range(4)


class Origin(IntEnum):
    SOURCE, NOTHING, RESULT = range(3)


class Ratio(IntEnum):
    NONE, GIVEN, TIMES, OVER, SCALES = range(5)


class SameFlags(IntEnum):
    """Bits, which are combined as plain numbers because that is faster."""

    OTHER, ZERO, PEAK, ROW = 1, 2, 4, 8


class TensorFields(NamedTuple):
    """The operation's fields, in the order of docs/formats/patch.md."""

    width: int
    rows: int
    address: int
    scale: int
    level: int
    type: int
    origin: int
    ratio: int
    scale_shift: int
    row_step: int
    block: int
    exponent: int
    same: int
    shape: int
    row_prior: int
    row_limit: int
    column_prior: int
    columns: int = 0
    inner: int = 0
    base_width: int = 0
    offset: int = 0
    centre: int = 0
    step: int = 0
    spare: int = 0
    gain: int = 0
    rank: int = 0
    taps: int = 0

    def but(self, changes: Mapping[str, int]) -> "TensorFields":
        """Several times as fast as `_replace`, and the planner does little else."""
        fields = list(self)
        for name, value in changes.items():
            fields[_POSITIONS[name]] = value
        return tuple.__new__(TensorFields, fields)


_POSITIONS = {name: position for position, name in enumerate(TensorFields._fields)}
OFTEN_CHANGED, REMEMBERED = _POSITIONS["type"], _POSITIONS["columns"]


@dataclass(frozen=True)
class Predictors:
    """What predicts a row's change beyond the ratio. Arrays have one row per row of the tensor."""

    lags: Sequence[tuple[int, int]] = ()
    """Columns back, and weights in 64ths, the shortest first."""
    same_rows: NDArray[np.bool_] | None = None
    gains: Integers | None = None
    basis: Integers | None = None
    """One row per vector: its scale, then an entry per column."""
    factors: Integers | None = None
    taps: Integers | None = None
    """Per row and tap: rows back (0 ends the list), and a weight."""

    def script(self, rows: int) -> bytes:
        """The values that the first `rows` rows send, as words."""
        values, row_ends = self._row_values
        return values[: 4 * row_ends[min(rows, len(row_ends) - 1)]]

    @cached_property
    def _row_values(self) -> tuple[bytes, list[int]]:
        plain = [part for part in (self.same_rows, self.gains, self.factors) if part is not None]
        parts = [(part, np.ones(part.shape, bool)) for part in plain]
        if self.taps is not None:
            parts.append(_tap_values(self.taps))
        if not parts:
            return b"", [0]
        values = np.column_stack([values for values, _ in parts]).astype(np.int64)
        is_sent = np.column_stack([is_sent for _, is_sent in parts])
        if self.same_rows is not None:
            is_sent[self.same_rows, 1:] = False
        basis = np.zeros(0, np.int64) if self.basis is None else self.basis.ravel()
        row_ends = basis.size + np.concatenate([[0], is_sent.sum(axis=1).cumsum()])
        return np.concatenate([basis, values[is_sent]]).astype(
            np.uint32
        ).tobytes(), row_ends.tolist()


def _tap_values(taps: Integers) -> tuple[Integers, NDArray[np.bool_]]:
    """Each tap is a 1 and its two values. A 0 ends a list that is not full. Row 0 has no list."""
    is_used = taps[:, :, 0] > 0
    is_asked = np.column_stack([np.arange(len(taps)) > 0, is_used[:, :-1]])
    values = np.dstack([is_used, taps]).reshape(len(taps), -1)
    return values, np.dstack([is_asked, is_used, is_used]).reshape(len(taps), -1)


_NO_PREDICTORS = Predictors()


@dataclass(slots=True)
class Coding:
    template: Template
    settings: TensorFields
    source: int | None = None
    """The base offset of the first element, if the base predicts the tensor."""
    predictors: Predictors = _NO_PREDICTORS
    steps: Words | None = None

    def but(self, **changes: int) -> "Coding":
        settings = self.settings.but(changes)
        return Coding(self.template, settings, self.source, self.predictors, self.steps)

    def narrowed(self, width: int) -> "Coding":
        """For the first elements of a tensor that has one row."""
        old_width = self.settings.width + self.settings.base_width
        return self.but(width=width, base_width=min(old_width - width, 0))
