"""Finds numbers in bytes of unknown structure: a raw file, or an accelerator's compiled weights.

The bytes are cut into blocks. Each block is lined up with the base, and its kind of number is
guessed from how varied every fourth byte is. Runs of changed blocks that agree in both become
tasks, as if they were tensors.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blobtool.delta.coding import Template
from blobtool.delta.encoder import Encoder
from blobtool.delta.grids import flat_grid
from blobtool.delta.tasks import CodingTask, split
from blobtool.model import Span

_LEAST_BLOCK, _MOST_BLOCKS, _RUN_BLOCKS = 256, 8192, 32
_ANCHOR = 24
"""Equal bytes that make a position in the base worth considering."""
_BITS = np.log2(1 + np.abs(np.arange(256).astype(np.int8).astype(np.float32)))
"""A rough cost for each difference of two bytes."""


class _Block(NamedTuple):
    shift: int | None
    """From the result's offset to the base's."""
    dtype: str | None
    """None: the block is left to copies."""
    phase: int = 0
    """The bytes before the block's first whole float."""


def opaque_tasks(
    encoder: Encoder, span: Span, shift: int, owner: int, stride: int
) -> list[CodingTask]:
    """`shift` leads to the likeliest position in the base, which is indexed at every `stride`."""
    size = max(_LEAST_BLOCK, span.size // _MOST_BLOCKS // 4 * 4)
    starts = range(span.offset + -span.offset % 4, span.offset + span.size - size + 1, size)
    blocks = zip(starts, _blocks(encoder, starts, shift, stride), strict=True)
    tasks: list[CodingTask] = []
    for block, members in itertools.groupby(blocks, key=lambda item: item[1]):
        offsets = [start for start, _ in members]
        for first in range(0, len(offsets) if block.dtype else 0, _RUN_BLOCKS):
            run = Span(offsets[first], size * len(offsets[first : first + _RUN_BLOCKS]))
            if block.phase:  # The last float would reach into the next run, or past the end.
                is_last = first + _RUN_BLOCKS >= len(offsets)
                run = Span(run.offset + block.phase, run.size - 4 * is_last)
            tasks += split(_task(encoder, run, block, owner))
    return tasks


def _task(encoder: Encoder, run: Span, block: _Block, owner: int) -> CodingTask:
    assert block.dtype
    new, old = flat_grid(encoder.result, run, block.dtype), None
    if block.shift is not None:
        old = flat_grid(encoder.base, Span(run.offset + block.shift, run.size), block.dtype)
    return CodingTask(new, old, Template.WEIGHTS, owner)


def _blocks(encoder: Encoder, starts: range, shift: int, stride: int) -> Iterator[_Block]:
    base, result = (np.frombuffer(data, np.uint8) for data in (encoder.base, encoder.result))
    anchors = _anchors(encoder, starts, shift, stride)
    for start, anchor in zip(starts, anchors, strict=True):
        values = result[start : start + starts.step]
        costs = {
            option: _BITS[values - base[start + option :][: values.size]].mean() + penalty
            for option, penalty in ((anchor, 0.3), (shift, 0))
            if 0 <= start + option <= base.size - values.size
        }
        if not costs:
            yield _Block(None, *_likely_type(values))
            continue
        shift = min(costs, key=costs.__getitem__)
        differing = np.count_nonzero(values != base[start + shift :][: values.size])
        has_changed = 32 * differing > values.size
        yield _Block(shift, *_likely_type(values)) if has_changed else _Block(shift, None)


def _anchors(encoder: Encoder, starts: range, shift: int, stride: int) -> list[int]:
    """For each block, the shift of the first exact match at or after it."""
    found: list[int | None] = []
    for start in starts:
        found.append(None)
        for position in range(start, start + stride if encoder.base else start):
            offset, length = encoder.find(position, position + shift, 4 * _ANCHOR)
            if length >= _ANCHOR:
                found[-1] = shift = offset - position
                break
    shifts = [shift := shift if each is None else each for each in reversed(found)]
    return shifts[::-1]


def _likely_type(values: NDArray[np.uint8]) -> tuple[str, int]:
    """The type and its phase. A float's top byte takes few values, and its lower bytes many."""
    lanes = np.sort((values[:256] & 127).reshape(-1, 4), axis=0)
    variety = np.count_nonzero(np.diff(lanes, axis=0), axis=0).tolist() * 2
    for phase in range(4):
        low, second, _, top = variety[phase : phase + 4]
        if 3 * top < min(low, second):
            return "float32", phase
    for phase in range(2):
        low, second, _, top = variety[phase : phase + 4]
        if 1.6 * max(top, second) < low:
            return "float16", phase
    return "int8", 0
