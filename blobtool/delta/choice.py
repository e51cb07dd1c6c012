"""Chooses how to code one tensor, by trying candidates on the real encoder."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from blobtool.delta.coding import PLAIN_NUMBERS, SCRATCH, Coding, From, Same, Template
from blobtool.delta.encoder import Encoder
from blobtool.delta.guesses import Guess, Guesser
from blobtool.delta.predictors import with_predictors, with_same_rows
from blobtool.delta.tasks import Task, room_behind

_SAMPLE = 3072
"""Coded elements that a trial covers, so that planning takes little longer than encoding."""
_CHOICES = {
    "shape": (0, 1, 2, 3),
    "row_prior": (0, 2, 4, 6, 9),
    "row_limit": (2, 4, 6, 9),
    "column_prior": (0, 7, 5, 3, 1),
}


def encode_task(encoder: Encoder, task: Task, single_scales: Mapping[float, int]) -> float:
    """Returns the bits spent. What has not changed is left to the next copy."""
    new, old = task.new, task.old
    if old and task.is_unchanged and encoder.can_read(old.offset, new.offset):
        return 0
    encoder.put_bytes(new.offset)
    coding = task.coding or _choose(encoder, task, single_scales)
    return encoder.put_tensor(coding) if coding else encoder.put_bytes(new.end)


def _choose(encoder: Encoder, task: Task, single_scales: Mapping[float, int]) -> Coding | None:
    """The cheapest coding found, or None if plain bytes are cheaper."""
    grid = task.new
    guesses = [_skip_same_rows(g, task) for g in Guesser(encoder, task, single_scales).guesses()]
    rows = _sample_rows(guesses[0].coding, _SAMPLE)
    ranked = sorted((_cost(encoder, g.coding, rows), index) for index, g in enumerate(guesses))
    least = ranked[0][0]
    if grid.rows > 1:
        coding = _predicted(encoder, task, guesses[ranked[0][1]])
        rows = _sample_rows(coding, _SAMPLE)
        starts = [(_cost(encoder, coding, rows), coding)]
    else:
        # Tuning can halve a short vector's cost, so the runner-up gets its chance.
        starts = [(bits, guesses[index].coding) for bits, index in ranked[:2] if bits <= 2 * least]
    tuned = [_Tuner(encoder, task, rows, *start).tuned() for start in starts]
    coding = min(tuned, key=lambda result: result[0])[1]
    return None if _are_bytes_cheaper(encoder, task, coding) else coding


def _predicted(encoder: Encoder, task: Task, guess: Guess) -> Coding:
    used = task if guess.coding.source is not None else replace(task, old=None)
    predicted = with_predictors(guess, task.new, room_behind(used, encoder.window))
    if not predicted:
        return guess.coding
    rows = _sample_rows(guess.coding, 8 * _SAMPLE)
    return min(guess.coding, predicted, key=lambda coding: encoder.try_tensor(coding, rows))


def _cost(encoder: Encoder, coding: Coding, rows: int) -> float:
    if coding.settings.rows == 1 and coding.settings.width > 2 * _SAMPLE:
        coding = coding.but(width=2 * _SAMPLE, base_width=_shorter_base(coding, 2 * _SAMPLE))
    return encoder.try_tensor(coding, rows)


def _shorter_base(coding: Coding, width: int) -> int:
    return min(coding.settings.width + coding.settings.base_width - width, 0)


def _skip_same_rows(guess: Guess, task: Task) -> Guess:
    same_rows = _same_rows(task, guess.coding.settings.origin == From.SOURCE)
    if same_rows is None or same_rows.sum() * task.new.width < 32 + task.new.rows:
        return guess
    return replace(guess, coding=with_same_rows(guess.coding, same_rows))


def _same_rows(task: Task, has_base: bool) -> NDArray[np.bool_] | None:
    new, old = task.new, task.old
    if new.rows == 1 or (has_base and (not old or old.width != new.width)):
        return None
    return np.asarray((new.stored() == (old.stored() if old and has_base else 0)).all(axis=1))


def _sample_rows(coding: Coding, elements: int) -> int:
    settings, same_rows = coding.settings, coding.predictors.same_rows
    wanted = max(elements // settings.width, 1 if settings.width > SCRATCH else 12)
    if same_rows is not None:
        wanted = int(np.searchsorted(np.cumsum(~same_rows), wanted)) + 1
    return min(wanted, settings.rows)


def _are_bytes_cheaper(encoder: Encoder, task: Task, coding: Coding) -> bool:
    """Parsing is slow, so a short trial first rules it out where it is far behind."""
    grid = task.new
    for elements in 128, _SAMPLE, 16 * _SAMPLE:
        if grid.rows > 1:
            rows = min(max(elements // grid.width, 1), grid.rows)
            bits, end = encoder.try_tensor(coding, rows), grid.end_of(rows)
        else:
            width = min(elements, grid.width)
            shorter = coding.but(width=width, base_width=_shorter_base(coding, width))
            bits, end = encoder.try_tensor(shorter, 1), replace(grid, width=width).end
        plain = encoder.try_bytes(end)
        if end == grid.end or plain > bits + 24:
            break
    # A tensor operation also cuts short the copy before it, and needs a new one after it.
    return plain < bits + 8


class _Tuner:
    """Walks each setting in the direction that saves bits."""

    def __init__(
        self, encoder: Encoder, task: Task, rows: int, bits: float, coding: Coding
    ) -> None:
        self._encoder, self._task, self._rows = encoder, task, rows
        self._bits, self._coding = bits, coding

    def tuned(self) -> tuple[float, Coding]:
        if self._coding.template == Template.PRODUCTS:
            return self._bits, self._coding
        for changes in self._switches():
            self._improves(changes)
        if self._coding.settings.shape != PLAIN_NUMBERS:
            for name, choices in _CHOICES.items():
                self._walk(name, choices)
        return self._bits, self._coding

    def _improves(self, changes: Mapping[str, int]) -> bool:
        coding = self._coding.but(**changes)
        settings = coding.settings
        columns = (settings.columns or settings.width) if settings.column_prior else 0
        if settings == self._coding.settings or columns + settings.rank * settings.width > SCRATCH:
            return False
        bits = _cost(self._encoder, coding, self._rows)
        if bits >= self._bits:
            return False
        self._coding, self._bits = coding, bits
        return True

    def _switches(self) -> Iterator[dict[str, int]]:
        grid, template = self._task.new, self._encoder.template(self._coding.template)
        is_plain = self._coding.settings.shape == PLAIN_NUMBERS
        if is_plain or grid.rows == 1:
            yield {"shape": 2 if is_plain else PLAIN_NUMBERS}
        for flag in Same.OTHER, Same.ZERO, Same.PEAK:
            if flag != Same.PEAK or grid.kind.bits <= 8:
                yield {"same": self._coding.settings.same ^ flag}
        yield {"level": template.level}
        if grid.rows > 1 and grid.period:
            yield {"columns": grid.period, "column_prior": self._coding.settings.column_prior or 3}

    def _walk(self, name: str, choices: tuple[int, ...]) -> None:
        if self._task.new.rows == 1 and name in ("row_prior", "column_prior"):
            return
        value = getattr(self._coding.settings, name)
        start = min(range(len(choices)), key=lambda index: abs(choices[index] - value))
        for direction in 1, -1:
            index = start + direction
            while 0 <= index < len(choices) and self._improves({name: choices[index]}):
                index += direction
            if index != start + direction:
                return
