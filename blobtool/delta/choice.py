"""Chooses how to code one tensor, by trying candidates on the real encoder.

A trial codes a sample of the tensor on a copy of the encoder, and gives the bits that this took.
First the guesses are ranked (guesses.py). Then a matrix gets whatever predictors pay
(predictors.py), and the best coding's settings are tuned (tuning.py). Last, that coding competes
with plain bytes, which win where the tensor can be copied from somewhere.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from blobtool.delta.coding import Coding, Origin, Template
from blobtool.delta.encoder import Encoder
from blobtool.delta.guesses import Guess, Guesser
from blobtool.delta.predictors import with_predictors, with_same_rows
from blobtool.delta.tasks import CodingTask, room_behind
from blobtool.delta.tuning import SAMPLE, PricedCoding, is_pruned, sample_bits, sample_rows, tuned

_QUICK_TRIAL_BYTES = 64
"""Bytes that show whether parsing is worth a longer trial."""


def encode_task(encoder: Encoder, task: CodingTask, single_scales: Mapping[float, int]) -> float:
    """Returns the bits spent. What has not changed is left to the next copy."""
    new, old = task.new, task.old
    if old and task.is_unchanged and encoder.can_read(old.offset, new.offset):
        return 0
    encoder.put_bytes(new.offset)
    coding = task.coding or _choose(encoder, task, Guesser(encoder, task, single_scales))
    return encoder.put_tensor(coding) if coding else encoder.put_bytes(new.end)


def _choose(encoder: Encoder, task: CodingTask, guesser: Guesser) -> Coding | None:
    """The cheapest coding found, or None if plain bytes are cheaper."""
    grid = task.new
    # Tuning can halve a vector's cost, so there the runner-up gets its chance.
    slack = 2 if grid.rows == 1 else 1
    ranked: list[tuple[float, Guess]] = []
    rows = 0
    for guess in guesser.guesses():
        guess = _skip_same_rows(guess, task)
        rows = rows or sample_rows(guess.coding)
        limit = slack * ranked[0][0] if ranked else math.inf
        bits = sample_bits(encoder, guess.coding, rows, limit)
        if guess.coding.template == Template.PRODUCTS and bits < min(grid.width, SAMPLE):
            return guess.coding
        ranked = sorted([*ranked, (bits, guess)], key=lambda entry: entry[0])[:slack]
    starts = [
        PricedCoding(bits, g.coding, rows) for bits, g in ranked if bits <= slack * ranked[0][0]
    ]
    if grid.rows == 1:
        best = min((tuned(encoder, task, start) for start in starts), key=lambda each: each.bits)
    else:
        best = _best_for_matrix(encoder, task, ranked[0][1], starts[0])
    return None if _are_bytes_cheaper(encoder, task, best) else best.coding


def _best_for_matrix(
    encoder: Encoder, task: CodingTask, guess: Guess, plain: PricedCoding
) -> PricedCoding:
    if plain.rows != (rows := sample_rows(guess.coding)):
        plain = PricedCoding(sample_bits(encoder, guess.coding, rows), guess.coding, rows)
    used = task if guess.coding.source is not None else replace(task, old=None)
    if not (coding := with_predictors(guess, task.new, room_behind(used, encoder.window))):
        return tuned(encoder, task, plain)
    predicted = PricedCoding(sample_bits(encoder, coding, rows), coding, rows)
    if is_pruned(task.new, rows):
        # Here the flags that tuning turns on can do more for a coding without predictors.
        if _cheaper_of(encoder, plain, predicted) is plain:
            return tuned(encoder, task, plain)
        return _cheaper_of(encoder, tuned(encoder, task, plain), tuned(encoder, task, predicted))
    best = predicted if predicted.bits < plain.bits else _cheaper_of(encoder, plain, predicted)
    return tuned(encoder, task, best)


def _cheaper_of(encoder: Encoder, plain: PricedCoding, predicted: PricedCoding) -> PricedCoding:
    """By a longer trial, since predictors cost most in the first rows and pay in the later ones."""
    rows = sample_rows(plain.coding, 8 * SAMPLE)
    if rows == plain.rows:
        return predicted if predicted.bits < plain.bits else plain
    bits = encoder.try_tensor(predicted.coding, rows)
    return predicted if bits < encoder.try_tensor(plain.coding, rows, bits) else plain


def _skip_same_rows(guess: Guess, task: CodingTask) -> Guess:
    same_rows = _same_rows(task, guess.coding.settings.origin == Origin.SOURCE)
    if same_rows is None or same_rows.sum() * task.new.width < 32 + task.new.rows:
        return guess
    return replace(guess, coding=with_same_rows(guess.coding, same_rows))


def _same_rows(task: CodingTask, has_base: bool) -> NDArray[np.bool_] | None:
    new, old = task.new, task.old
    if new.rows == 1 or (has_base and (not old or old.width != new.width)):
        return None
    return np.asarray((new.stored() == (old.stored() if old and has_base else 0)).all(axis=1))


def _are_bytes_cheaper(encoder: Encoder, task: CodingTask, best: PricedCoding) -> bool:
    """Parsing is slow, so ever longer trials stop as soon as it is clearly behind."""
    grid, coding = task.new, best.coding
    sampled = best.rows * grid.width if grid.rows > 1 else min(grid.width, 2 * SAMPLE)
    bits_per_byte = best.bits / sampled * 8 / grid.kind.bits

    def is_far_behind(plain: float, end: int) -> bool:
        return not task.is_opaque and plain > 1.1 * bits_per_byte * (end - grid.offset) + 48

    end = grid.offset + _QUICK_TRIAL_BYTES
    can_glance = end + _QUICK_TRIAL_BYTES < grid.end and not _may_be_uneven(task, coding)
    if can_glance and is_far_behind(encoder.try_bytes(end), end):
        return False
    for elements in 128, SAMPLE, 16 * SAMPLE:
        if grid.rows > 1:
            rows = min(max(elements // grid.width, 1), grid.rows)
            bits, end = encoder.try_tensor(coding, rows), grid.end_of(rows)
        else:
            width = min(elements, grid.width)
            bits = encoder.try_tensor(coding.narrowed(width), 1)
            end = grid.offset + width * grid.kind.bits // 8
        plain = encoder.try_bytes(end, bits + 24)
        if end == grid.end or plain > bits + 24:
            break
        if is_far_behind(plain, end):
            return False
    # A tensor operation also cuts short the copy before it, and needs a new one after it.
    return plain < bits + 8


def _may_be_uneven(task: CodingTask, coding: Coding) -> bool:
    """Whether a glance at the start could miss parts that repeat, which only bytes can use."""
    grid = task.new
    if task.is_opaque:
        return True
    if coding.settings.origin == Origin.SOURCE:
        return False
    if grid.rows > 1 or grid.width > SAMPLE:
        return True
    return len(set(grid.stored()[0].tolist())) < 0.9 * grid.width
