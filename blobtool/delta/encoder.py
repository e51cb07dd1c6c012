"""Writes a patch's body from front to back, and prices a choice before it is made."""

import struct
from collections.abc import Sequence

import numpy as np

from blobtool.delta import _codec
from blobtool.delta.coding import (
    LAG_TAPS,
    NO_WORDS,
    OFTEN_CHANGED,
    REMEMBERED,
    Coding,
    Settings,
    Template,
)

_TENSOR, _JUMP_SECOND, _JUMP_THIRD, _JUMP_BASE = 3, 4, 5, 6
_TEMPLATE = struct.Struct(f"={REMEMBERED}i")

Stretch = tuple[int, int, int]
"""Addresses to search for copies: start, end and stride. The result's follow the base's."""


class Encoder:
    def __init__(self, base: bytes, result: bytes, window: int, searched: Sequence[Stretch]):
        self.base, self.result, self.window = base, result, window
        self._session = _codec.start(base, result, window, np.array(searched, np.uint32).data)
        self._recall()

    def template(self, which: Template) -> Settings:
        """The settings that cost nothing to repeat."""
        return self._templates[which]

    def can_read(self, offset: int, until: int) -> bool:
        """Whether a base or result offset is still there while the byte `until` is made."""
        return not self.window or offset + self.window >= until

    def find(self, position: int, near: int, most: int) -> tuple[int, int]:
        return _codec.find(self._session, position, max(near, 0), most)

    def try_bytes(self, end: int) -> float:
        return _codec.encode(self._session, b"", b"", end, True)

    def try_tensor(self, coding: Coding, rows: int) -> float:
        """The bits for the tensor's first rows."""
        return _codec.encode(self._session, self._script(coding, rows), coding.steps.data, 0, True)

    def put_bytes(self, end: int) -> float:
        return self._put(b"", NO_WORDS.data, end)

    def put_tensor(self, coding: Coding) -> float:
        return self._put(self._script(coding, coding.settings.rows), coding.steps.data, 0)

    def finish(self) -> bytes:
        return _codec.finish(self._session)

    def _put(self, script: bytes, steps: memoryview, end: int) -> float:
        bits = _codec.encode(self._session, script, steps, end, False)
        self._recall()
        return bits

    def _recall(self) -> None:
        self.made, self._sources, templates = _codec.memory(self._session)
        self._templates = [Settings(*fields) for fields in _TEMPLATE.iter_unpack(templates)]

    def _script(self, coding: Coding, rows: int) -> bytes:
        fields = list(coding.settings)
        fields[1] = rows
        for lag in coding.predictors.lags:
            fields += lag
        if any(fields[REMEMBERED:]):
            depth = [1, 1]
            fields += [0, 0] * (LAG_TAPS - len(coding.predictors.lags))
        elif coding.settings[OFTEN_CHANGED:] != self._templates[coding.template][OFTEN_CHANGED:]:
            depth, fields = [1, 0], fields[:REMEMBERED]
        else:
            depth, fields = [0], fields[:OFTEN_CHANGED]
        values = [*self._jump(coding.source), _TENSOR, coding.template, *depth, *fields]
        head = struct.pack(f"={len(values)}i", *values)
        return head + coding.predictors.script(rows).tobytes()

    def _jump(self, offset: int | None) -> list[int]:
        if offset is None:
            return []
        source = offset - self.made
        if source % 2**32 not in self._sources:
            return [_JUMP_BASE, source]
        return [[], [_JUMP_SECOND], [_JUMP_THIRD]][self._sources.index(source % 2**32)]
