"""The first predictions that are worth trying for a tensor, and what each leaves unexplained."""

import math
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from blobtool.delta.coding import (
    HIGHEST_LEVEL,
    LOWEST_LEVEL,
    PLAIN_NUMBERS,
    SCRATCH,
    Coding,
    Origin,
    Ratio,
    Template,
)
from blobtool.delta.encoder import Encoder
from blobtool.delta.grids import KINDS, Grid, Reals, median
from blobtool.delta.steps import find_step
from blobtool.delta.tasks import CodingTask, room_behind

_FLOAT_LEVEL = 4
"""A float tensor's unit is chosen so that a usual change is this many octaves above it."""
_RATIO_TOLERANCE = 4e-7


@dataclass(slots=True)
class Guess:
    coding: Coding
    change: Reals
    """The new values less the prediction, in the operation's units."""
    scaled: Reals | None = None
    """The prediction, if the base gave it."""


class Guesser:
    def __init__(
        self, encoder: Encoder, task: CodingTask, single_scales: Mapping[float, int]
    ) -> None:
        """`single_scales` gives the result offsets of the scales that cover a whole tensor."""
        self._encoder, self._task, self._single_scales = encoder, task, single_scales
        self._new, self._old = task.new, task.old
        self._values = task.new.reals()

    def guesses(self) -> Iterator[Guess]:
        """Multiples of other vectors come first, since one that fits leaves nothing to gain."""
        new, old = self._new, self._old
        for relative in self._task.relatives:
            if self._encoder.can_read(relative.offset, new.offset):
                for coding in self._as_multiple(relative):
                    coding = coding.but(origin=Origin.RESULT, address=relative.offset)
                    coding.source = None
                    yield Guess(coding, self._values)
        for relative in self._task.old_relatives:
            if self._encoder.can_read(relative.offset, new.offset):
                yield from (Guess(coding, self._values) for coding in self._as_multiple(relative))
        is_near = False
        if old and room_behind(self._task, self._encoder.window) >= 0:
            before = _cut_or_padded(old.reals(), new.width)
            is_near = not self._task.is_opaque and _is_near(before, self._values)
            if new.kind.exponent_bits:
                yield from self._from_old_floats(old, before)
            else:
                yield from self._from_old_integers(old, before)
        if new.kind.exponent_bits and self._task.template != Template.SCALES:
            yield from self._in_steps(None, np.zeros_like(self._values))
        if not is_near:
            yield self._from_nothing()

    def _coding(self, template: Template, old: Grid | None, **changes: int) -> Coding:
        new = self._new
        settings = self._encoder.template(template)
        shared = {
            "width": new.width,
            "rows": new.rows,
            "type": new.kind.code,
            "origin": Origin.SOURCE if old else Origin.NOTHING,
            "ratio": Ratio.NONE,
            "same": settings.same & 7 if old else 0,
            "base_width": old.width - new.width if old else 0,
            "spare": _spare_bits(new) if changes.get("type", new.kind.code) == 7 else 0,
        }
        if new.rows == 1 or new.width > SCRATCH:
            shared["column_prior"] = 0
        return Coding(template, settings.but(shared | changes), old.offset if old else None)

    def _from_nothing(self) -> Guess:
        if self._new.kind.exponent_bits:
            if self._task.template == Template.SCALES:
                return self._as_bit_patterns(None)
            return self._in_float_units(self._coding(self._task.template, None), None)
        sample = self._values.ravel()[:: self._values.size // 1024 + 1]
        middle = round(median(sample))
        least = (
            np.add.reduce(np.abs(sample - middle))
            / sample.size
            * (0.1 + 5 / math.sqrt(sample.size))
        )
        if not least < abs(middle) < 2**22:
            middle = 0
        coding = self._coding(self._task.template, None, offset=middle * 256)
        return _with_level(coding, self._values - middle, None)

    def _from_old_integers(self, old: Grid, before: Reals) -> Iterator[Guess]:
        new, template = self._new, self._task.template
        ratios = _ratios(old, new)
        if ratios is not None and (ratios != 1).any():
            assert old.scales and new.scales
            offset = _signed(round(256 * (new.zero - old.zero * float(ratios.flat[0]))) % 2**32)
            for settings, used in self._ratio_choices(old, ratios):
                coding = self._coding(template, old, offset=offset, **settings)
                scaled = before * used
                change = self._values - scaled
                yield _with_level(coding, change - offset / 256 if offset else change, scaled)
        yield _with_level(self._coding(template, old), self._values - before, before)

    def _ratio_choices(self, old: Grid, ratios: Reals) -> Iterator[tuple[dict[str, int], Reals]]:
        """Each channel's own ratio while the scales can be read, and one ratio for all."""
        new = self._new
        assert old.scales and new.scales
        is_written = new.scales.offset + 4 * _channel_count(new) <= new.offset
        lowest = min(old.scales.offset, new.scales.offset)
        is_readable = is_written and self._encoder.can_read(lowest, new.end)
        if is_readable:
            shift = new.scales.offset - old.scales.offset
            ratio_fields = {"ratio": Ratio.SCALES, "scale": old.scales.offset, "scale_shift": shift}
            yield ratio_fields | _channel_settings(new), ratios
        moved = ratios[np.abs(ratios - 1) > _RATIO_TOLERANCE]
        if moved.size and (not is_readable or new.rows == 1):
            middle = median(moved)
            yield _given_ratio(middle), np.array([middle])

    def _from_old_floats(self, old: Grid, before: Reals) -> Iterator[Guess]:
        template = self._task.template
        if template == Template.SCALES:
            yield self._as_bit_patterns(old)
            ratio = _common_ratio(self._values, before, share=0.15)
            if ratio and ratio != 1:
                coding = self._coding(template, old, **_given_ratio(ratio))
                yield Guess(coding.but(shape=PLAIN_NUMBERS, same=1), self._values)
        elif old.width == self._new.width:
            yield from self._in_steps(old, before)
        yield self._in_float_units(self._coding(template, old), before)

    def _in_steps(self, old: Grid | None, before: Reals) -> Iterator[Guess]:
        """Floats that `fit` put a whole number of steps from the old ones, or from zero."""
        if found := find_step(old, self._new, self._values - before):
            step, counts = found
            settings = {"step": step.mantissa, "exponent": step.exponent, "spare": 0}
            coding = self._coding(self._task.template, old, **settings)
            coding = replace(coding, steps=counts.view(np.uint32))
            guess = _with_level(coding, counts.astype(float), None)
            scaled = np.ldexp(before, -step.exponent) if old else None
            yield Guess(guess.coding, guess.change * step.mantissa, scaled)

    def _in_float_units(self, coding: Coding, before: Reals | None) -> Guess:
        change = self._values if before is None else self._values - before
        sample = np.abs(change.ravel()[:: change.size // 1024 + 1])
        usual = median(sample[sample > 0]) if sample.any() else 1.0
        exponent = math.frexp(usual)[1] - _FLOAT_LEVEL
        if abs(exponent - coding.settings.exponent) <= 2:
            exponent = coding.settings.exponent
        scaled = None if before is None else np.ldexp(before, -exponent)
        return _with_level(coding.but(exponent=exponent), np.ldexp(change, -exponent), scaled)

    def _as_bit_patterns(self, old: Grid | None) -> Guess:
        """Scales share a sign and vary by factors, so their bit patterns are like logarithms."""
        patterns = self._new.stored().astype(np.float64)
        coding = self._coding(Template.SCALES, old, type=KINDS["int32"].code)
        if old:
            return _with_level(
                coding, patterns - _cut_or_padded(old.stored() * 1.0, patterns.size), None
            )
        middle = int(median(patterns)) >> 21
        return _with_level(coding.but(centre=middle), patterns - (middle << 21), None)

    def _as_multiple(self, relative: Grid) -> Iterator[Coding]:
        ratio = _common_ratio(self._values, relative.reals(), share=0.3)
        if not ratio:
            return
        settings = _given_ratio(ratio)
        for mode, factor in (Ratio.OVER, 1 / ratio), (Ratio.TIMES, ratio):
            for value in _floats_around(factor):
                offset = self._single_scales.get(value, self._new.offset)
                if offset < self._new.offset and self._encoder.can_read(offset, self._new.end):
                    settings = {"ratio": mode, "scale": offset, **_channel_settings(relative)}
        yield self._coding(Template.PRODUCTS, relative, same=0, shape=PLAIN_NUMBERS, **settings)


def _with_level(coding: Coding, change: Reals, scaled: Reals | None) -> Guess:
    """The level only has to suit the first row that is coded."""
    start = np.abs(change.ravel()[:256])
    usual = float(np.add.reduce(np.minimum(start, 4 * median(start) + 2))) / start.size
    level = min(max(round(math.log2(usual + 2**-7)), LOWEST_LEVEL), HIGHEST_LEVEL)
    return Guess(coding.but(level=level), change, scaled)


def _is_near(before: Reals, after: Reals) -> bool:
    """Whether nearly all values are far closer to their old selves than to their neighbours."""
    stride = after.size // 1024 + 1
    old, new = before.ravel()[::stride], after.ravel()[::stride]
    moves, gaps = np.abs(new - old)[1:], np.abs(new[1:] - new[:-1])
    return 4 * int(np.count_nonzero(4 * moves < gaps)) > 3 * gaps.size


def _cut_or_padded(values: Reals, width: int) -> Reals:
    """Cut to a width, or filled up with zeros."""
    if values.shape[1] >= width:
        return values[:, :width]
    return np.pad(values, ((0, 0), (0, width - values.shape[1])))


def _ratios(old: Grid, new: Grid) -> Reals | None:
    """Old scale ÷ new scale for each element, if the old tensor has a scale for each."""
    if not old.scales or not new.scales or old.channels.row_step != new.channels.row_step:
        return None
    if old.scales.offset + 4 * _channel_count(new) > len(old.data):
        return None
    if min(old.scales.size, new.scales.size) < 4 or 2 * old.channels.block < new.channels.block:
        return None
    return replace(new, data=old.data, scales=old.scales).scale_values() / new.scale_values()


def _channel_count(grid: Grid) -> int:
    return (grid.rows - 1) * grid.channels.row_step + grid.channels.block


def _channel_settings(grid: Grid) -> dict[str, int]:
    row_step, block, inner = grid.channels
    return {"row_step": row_step, "block": 0 if block == grid.width else block, "inner": inner - 1}


def _given_ratio(ratio: float) -> dict[str, int]:
    if not 1e-30 < abs(ratio) < 1e30:
        return {}
    pattern = struct.unpack("<i", struct.pack("<f", ratio))[0]
    return {"ratio": Ratio.GIVEN, "scale": pattern, "row_step": 0, "block": 1}


def _common_ratio(values: Reals, others: Reals, share: float) -> float | None:
    """A factor, other than one if possible, that turns a good share of `others` into `values`."""
    is_usable = np.logical_and(others, values)
    is_moved = is_usable & (values != others)
    ratios = values[is_moved] / others[is_moved]
    if not ratios.size:
        return 1.0 if is_usable.any() else None
    ratios.sort()
    ends = ratios.searchsorted(ratios + np.abs(ratios) * _RATIO_TOLERANCE)
    first = int((ends - np.arange(ratios.size)).argmax())
    if ends[first] - first < max(share * ratios.size, 3):
        return None
    ratio = float(ratios[first : ends[first]].mean())
    return ratio if 1e-30 < abs(ratio) < 1e30 else None


def _floats_around(value: float) -> tuple[float, ...]:
    """The nearest float32 comes last."""
    (pattern,) = struct.unpack("<I", struct.pack("<f", value))
    return struct.unpack("<5f", struct.pack("<5I", *(pattern + n for n in (2, -2, 1, -1, 0))))


def _spare_bits(grid: Grid) -> int:
    """Low bits that are zero throughout, as in float32 weights that were once 16 bits wide."""
    used = int(np.bitwise_or.reduce(grid.stored(), axis=None)) | 1 << 16
    spare = (used & -used).bit_length() - 1
    return spare if spare >= 4 else 0


def _signed(word: int) -> int:
    return word - 2**32 if word >> 31 else word
