"""Plans the operation that makes a block of records, by sorting them into groups.

A record's scale is input scale × weight scale ÷ output scale. Channels whose weight scale stayed
therefore share one ratio of new to old, and so do those whose scale was set by a huge bias. Each
such cluster becomes a group that costs a few bits a record, and the rest form a looser one.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blobtool.delta.coding import Integers
from blobtool.delta.encoder import Encoder, NpuScript
from blobtool.delta.ethos_u.pairing import RECORD_SIZE, NpuPart
from blobtool.delta.grids import Reals, median

_RECORDS = 2
_BIAS, _SHIFT, _REST = ("bias", "<i4"), ("shift", "u1"), ("rest", "u1")
_LAYOUTS = [
    np.dtype([_BIAS, ("multiplier", "<u4"), _SHIFT, _REST]),
    np.dtype([_BIAS, ("sign", "i1"), ("multiplier", "<u4"), _SHIFT]),
    np.dtype([_BIAS, ("sign", "<i2"), ("multiplier", "<u2"), _SHIFT, _REST]),
]
"""The U85's, that of the U55 and U65, and the U85's with 48-bit accumulators."""
_AS_BYTES = 3
_CLOSE, _FEWEST = 3e-7, 4
_SCALE_POINT, _BIAS_POINT = 31, 28


class _Records(NamedTuple):
    bias: Reals
    multiplier: Reals
    shift: Integers
    rest: Integers
    """A last byte that the operation takes from the old record."""
    is_regular: NDArray[np.bool_]


def record_scripts(encoder: Encoder, part: NpuPart) -> Iterator[NpuScript]:
    """From the old records, and then each from the record before it."""
    block = bytes(part.new.of(encoder.result))
    count = -(-len(block.rstrip(b"\0")) // RECORD_SIZE)
    size = count * RECORD_SIZE
    if not count or size + -size % 16 > len(block):
        return
    layout = _layout_of(block[:size])
    new = _read(block[:size], layout)
    for old in part.old:
        if len(before := encoder.base[old.offset : old.offset + size]) == size:
            yield NpuScript(_words(_read(before, layout), new, layout), old.offset)
    if (start := part.new.offset - RECORD_SIZE) >= 0:
        earlier = _read(encoder.result[start : start + size], layout)
        yield NpuScript(_words(earlier, new, layout), len(encoder.base) + start)


def _layout_of(block: bytes) -> int:
    """The one in which the shift is not zero and most multipliers have their usual length."""

    def fit(layout: int) -> int:
        records = _read(block, layout)
        is_usual = (records.multiplier >= 2**14) & (records.shift > 0) & (records.rest == 0)
        return int(np.count_nonzero(is_usual & records.is_regular))

    return max((1, 2, 0), key=fit)


def _read(block: bytes, layout: int) -> _Records:
    fields = np.frombuffer(block, _LAYOUTS[layout])
    bias, multiplier = fields["bias"], fields["multiplier"]
    rest = np.zeros(len(fields)) if layout == 1 else fields["rest"]
    is_regular = fields["sign"] == bias >> 31 if layout else np.ones(len(fields), bool)
    shift = fields["shift"].astype(np.int64)
    return _Records(bias * 1.0, multiplier * 1.0, shift, rest.astype(np.int64), is_regular)


def _words(old: _Records, new: _Records, layout: int) -> list[int]:
    expected = np.ldexp(old.multiplier, new.shift - old.shift)
    ratios = new.multiplier / np.maximum(expected, 1e-9)
    is_free = new.is_regular & (old.rest == new.rest) & (np.abs(new.shift - old.shift) < 24)
    choices, groups = np.full(len(ratios), _AS_BYTES), list[list[int]]()
    while is_free.any():
        members = _cluster(ratios, is_free) if len(groups) < _AS_BYTES - 1 else is_free
        choices[members], is_free = len(groups), is_free & ~members
        groups.append(
            _group(expected[members], new.multiplier[members], old.bias[members], new.bias[members])
        )
    head = [_RECORDS, len(choices), layout, len(groups)]
    return [*head, *(word for group in groups for word in group), *choices.tolist()]


def _cluster(ratios: Reals, is_free: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The most free records that have nearly one ratio. All that are free, if those are few."""
    ordered = np.sort(ratios[is_free])
    ends = np.searchsorted(ordered, ordered * (1 + _CLOSE), "right")
    first = int(np.argmax(ends - np.arange(ordered.size)))
    if ends[first] - first < _FEWEST:
        return is_free
    return np.asarray(is_free & (ratios >= ordered[first]) & (ratios <= ordered[ends[first] - 1]))


def _group(expected: Reals, multipliers: Reals, old_bias: Reals, new_bias: Reals) -> list[int]:
    scale_ratio = min(median(multipliers / np.maximum(expected, 1e-9)), 1.99)
    scale_error = median(np.abs(multipliers - expected * scale_ratio)) + 0.25
    # Large biases tell their ratio best.
    ratios = new_bias / np.where(old_bias, old_bias, 1)
    order = np.argsort(ratios)
    votes = np.cumsum(np.sqrt(np.abs(old_bias[order])))
    bias_ratio = float(np.clip(ratios[order[np.searchsorted(votes, votes[-1] / 2)]], 0, 7))
    errors = np.abs(new_bias - old_bias * bias_ratio)
    is_large = np.abs(old_bias) >= 2**24
    bias_error = median(errors if is_large.all() else errors[~is_large]) + 0.25
    # A ratio need not be finer than a part of the error that it leaves.
    scale_grain = scale_error / (median(expected) + 1) / 4
    bias_grain = 2**-26 if is_large.any() else bias_error / (np.abs(old_bias).mean() + 1) / 4
    return [
        *_ratio(scale_ratio, scale_grain, _SCALE_POINT),
        *_ratio(bias_ratio, bias_grain, _BIAS_POINT),
        *(min(round(math.log2(error)) + 4, 31) for error in (scale_error, bias_error)),
    ]


def _ratio(ratio: float, grain: float, point: int) -> tuple[int, int]:
    coarseness = min(max(math.floor(math.log2(grain)) + point, 0), point - 3)
    steps = round(math.ldexp(ratio - 1, point - coarseness))
    return coarseness, min(steps, (1 << 31 - coarseness) - 1)
