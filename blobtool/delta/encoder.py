"""Writes a patch's body from front to back, and prices a choice before it is made.

The encoder is the decoder's own C, compiled so that each read from the range coder becomes a write.
The two therefore cannot drift apart. They could still change together and leave released devices
behind, so the tests give today's patches to the first release's decoder.
"""

import math
import struct
from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blobtool.delta import _codec
from blobtool.delta.coding import (
    LAG_TAPS,
    NO_WORDS,
    OFTEN_CHANGED,
    REMEMBERED,
    Coding,
    Template,
    TensorFields,
    Words,
)
from blobtool.delta.header import Profile

_COPY, _TENSOR, _JUMP_SECOND, _JUMP_THIRD, _JUMP_BASE, _JUMP_RESULT = range(2, 8)
_TEMPLATE = struct.Struct(f"={REMEMBERED}i")

Stretch = tuple[int, int, int]
"""Addresses to search for copies: start, end and stride. The result's follow the base's."""


class NpuScript(NamedTuple):
    """One of codec 2's operations: what the decoder asks for, in its order."""

    words: Sequence[int]
    source: int | None = None
    """The address to start reading at, if it is not among the words."""
    values: Words = NO_WORDS


class Encoder:
    def __init__(
        self,
        base: bytes,
        result: bytes,
        profile: Profile,
        searched: Sequence[Stretch],
        marks: Sequence[int] = (),
    ) -> None:
        """`marks` are ascending result offsets, and `bits_at_marks` says what was spent by then."""
        self.base, self.result, self.window = base, result, profile.window
        self.bits_at_marks = np.array(marks, np.float64)
        self._tensor_op = [_TENSOR, 0] if profile.codec == 2 else [_TENSOR]
        stretches = np.array(searched, np.uint32).data
        self._session = _codec.start(
            base, result, self.window, profile.codec, stretches, self.bits_at_marks.data
        )
        self._read_state()

    def template(self, which: Template) -> TensorFields:
        """The settings that cost nothing to repeat."""
        return TensorFields(*self._templates[which])

    def can_read(self, offset: int, until: int) -> bool:
        """Whether a base or result offset is still there while the byte `until` is made."""
        return not self.window or offset + self.window >= until

    def find(self, position: int, near: int, most: int) -> tuple[int, int]:
        return _codec.find(self._session, position, max(near, 0), most)

    def try_bytes(self, end: int, limit: float = math.inf) -> float:
        """The bits up to `end`. A trial may give up at `limit`, and then costs infinitely many."""
        return _codec.trial(self._session, b"", b"", end, limit)

    def try_tensor(self, coding: Coding, rows: int, limit: float = math.inf) -> float:
        """The bits for the tensor's first rows."""
        return _codec.trial(self._session, self._script(coding, rows), _steps(coding), 0, limit)

    def try_npu(self, script: NpuScript, limit: float) -> float:
        """Infinite too if the operation would make other bytes, or read outside the window."""
        return _codec.trial(self._session, self._npu_script(script), script.values.data, 0, limit)

    def put_bytes(self, end: int) -> float:
        return self._put(b"", b"", end) if end > self.made else 0

    def put_tensor(self, coding: Coding) -> float:
        return self._put(self._script(coding, coding.settings.rows), _steps(coding), 0)

    def put_npu(self, script: NpuScript) -> float:
        return self._put(self._npu_script(script), script.values.data, 0)

    def put_copy(self, offset: int, size: int) -> float:
        return self._put(_words([*self._jump(offset), _COPY, size]), b"", 0)

    def finish(self) -> bytes:
        return _codec.finish(self._session)

    def _put(self, script: bytes, steps: bytes | memoryview, end: int) -> float:
        bits = _codec.encode(self._session, script, steps, end)
        self._read_state()
        return bits

    def _read_state(self) -> None:
        self.made, self._sources, templates = _codec.memory(self._session)
        self._templates = list(_TEMPLATE.iter_unpack(templates))

    def _script(self, coding: Coding, rows: int) -> bytes:
        fields = list(coding.settings)
        fields[1] = rows
        for lag in coding.predictors.lags:
            fields += lag
        if any(fields[REMEMBERED:]):
            depth = [1, 1]
            fields += [0, 0] * (LAG_TAPS - len(coding.predictors.lags))
        elif (
            coding.settings[OFTEN_CHANGED:REMEMBERED]
            != self._templates[coding.template][OFTEN_CHANGED:]
        ):
            depth, fields = [1, 0], fields[:REMEMBERED]
        else:
            depth, fields = [0], fields[:OFTEN_CHANGED]
        head = [*self._jump(coding.source), *self._tensor_op, coding.template, *depth, *fields]
        return _words(head) + coding.predictors.script(rows)

    def _npu_script(self, script: NpuScript) -> bytes:
        return _words([*self._jump(script.source), _TENSOR, *script.words])

    def _jump(self, offset: int | None) -> list[int]:
        if offset is None:
            return []
        source = offset - self.made
        if source % 2**32 in self._sources:
            return [[], [_JUMP_SECOND], [_JUMP_THIRD]][self._sources.index(source % 2**32)]
        if offset < len(self.base):
            return [_JUMP_BASE, source]
        return [_JUMP_RESULT, len(self.base) - source]


def _steps(coding: Coding) -> bytes | memoryview:
    return b"" if coding.steps is None else coding.steps.data


def _words(values: Sequence[int]) -> bytes:
    return array("i", values).tobytes()
