"""Finds every offset in a model, so that bytes can be taken out of it or put into it."""

import contextlib
import struct
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate
from operator import itemgetter
from typing import NamedTuple

from blobtool.model import schema
from blobtool.model.flatbuffer import DamagedModel, Table
from blobtool.model.parts import Model
from blobtool.model.reader import outside_span


class Kind(NamedTuple):
    """A link is stored as its target and its source, each times a factor."""

    layout: struct.Struct
    per_target: int
    per_source: int


FORWARD = Kind(struct.Struct("<I"), 1, -1)
VTABLE = Kind(struct.Struct("<i"), -1, 1)
ABSOLUTE = Kind(struct.Struct("<Q"), 1, 0)

# A model has tens of thousands of both, so they are plain tuples.
Link = tuple[int, int, Kind]
"""Source, target and kind."""
Run = tuple[int, int]
"""Offset and size, as in a Span."""


@dataclass
class Survey:
    links: list[Link] = field(default_factory=list)
    values: list[Run] = field(default_factory=list)
    """All else that is understood, apart from the data of buffers."""
    doubtful: list[Run] = field(default_factory=list)
    """What fields of a newer schema would reach across, if they should be offsets."""

    @property
    def occupied(self) -> list[Run]:
        return self.values + [(source, kind.layout.size) for source, _, kind in self.links]


class Ranges:
    """Tells quickly whether a span touches any of many."""

    def __init__(self, runs: Iterable[Run]) -> None:
        ordered = sorted([run for run in runs if run[1]], key=itemgetter(0))
        self._starts = [offset for offset, _ in ordered]
        self._reach = [0, *accumulate([offset + size for offset, size in ordered], max)]

    def touch(self, offset: int, size: int) -> bool:
        return self._reach[bisect_left(self._starts, offset + size)] > offset


def survey(model: Model) -> Survey:
    """Visit all of the flatbuffer. This also finds damage in the parts that reading skips."""
    walk = _Walk(model)
    root = Table.root(model.data)
    walk.found.links.append((0, root.position, FORWARD))
    walk.found.values.append((4, 4))
    walk.table(root, schema.MODELS[model.format])
    walk.guess(root)
    _refuse_overlaps(walk.found, model)
    for operator in model.operators():
        if span := outside_span(operator.table, 9):
            walk.found.links.append((operator.table.field(9), span.offset, ABSOLUTE))
            walk.found.values.append(span)
    return walk.found


def _refuse_overlaps(found: Survey, model: Model) -> None:
    """Correcting an offset must change nothing else."""
    outside = [operator.custom_options for operator in model.operators()]
    values = Ranges([*found.values, *outside, *(buffer.data for buffer in model.buffers)])
    meanings: dict[int, Link] = {}
    for link in found.links:
        if values.touch(link[0], 4) or meanings.setdefault(link[0], link) != link:
            raise DamagedModel(f"the offset at byte {link[0]:,} is also part of something else")


class _Walk:
    def __init__(self, model: Model) -> None:
        self.found = Survey()
        self._model = model
        self._buffer_fields = {buffer.table.field(0) for buffer in model.buffers}
        self._seen: set[tuple[int, int]] = set()
        self._unknown: list[int] = []

    def table(self, table: Table, fields: schema.Fields) -> None:
        if (key := (table.position, id(fields))) in self._seen:
            return
        self._seen.add(key)
        self.found.links.append((table.position, table.vtable, VTABLE))
        self.found.values.append((table.vtable, 4 + 2 * len(table.slots)))
        for slot, distance in enumerate(table.slots):
            if distance:
                kind = fields[slot] if slot < len(fields) else "?"
                position = table.position + distance
                if not isinstance(kind, str):
                    self._tables(table, slot, position, kind)
                elif kind in schema.ELEMENT_SIZES:
                    self._vector(table, position, kind)
                else:
                    self._scalar(table, position, kind)

    def _scalar(self, table: Table, position: int, kind: str) -> None:
        if kind == "?":
            self._unknown.append(position)
        size = schema.SCALAR_SIZES.get(kind, 1)
        table.reader.require(position, size, "a field")
        self.found.values.append((position, size))

    def _vector(self, table: Table, position: int, kind: str) -> None:
        target = self._follow(table, position)
        size = 4 + table.reader.vector(target, schema.ELEMENT_SIZES[kind]).size
        if kind == "S":
            size += 1
            table.reader.require(target, size, "a string")
        if position not in self._buffer_fields:
            self.found.values.append((target, size))

    def _tables(
        self, table: Table, slot: int, position: int, kind: schema.One | schema.Many | schema.Union
    ) -> None:
        target = self._follow(table, position)
        if isinstance(kind, schema.Many):
            span = table.reader.vector(target, 4)
            self.found.values.append((target, 4))
            for element in range(span.offset, span.end, 4):
                self.table(table.reader.table(self._follow(table, element)), kind.fields)
        elif isinstance(kind, schema.One):
            self.table(table.reader.table(target), kind.fields)
        else:
            self.table(table.reader.table(target), kind.kinds.get(table.scalar(slot - 1, "B"), ""))

    def _follow(self, table: Table, position: int) -> int:
        target = table.reader.follow(position)
        self.found.links.append((position, target, FORWARD))
        return target

    def guess(self, root: Table) -> None:
        """Follow unknown fields as if they were offsets, to tables and to vectors of tables."""
        if not self._unknown:
            return
        known = Ranges([*self.found.occupied, *(buffer.data for buffer in self._model.buffers)])
        size, visited = len(self._model.data), set()
        while self._unknown:
            position = self._unknown.pop()
            if position in visited or position % 4 or position + 4 > size:
                continue
            visited.add(position)
            distance = struct.unpack_from("<I", self._model.data, position)[0]
            target = position + distance
            if distance and distance % 4 == 0 and target + 4 <= size:
                self.found.doubtful.append((position, distance + 4))
                if not known.touch(target, 4):
                    self._guess_object(root, target, known)

    def _guess_object(self, root: Table, position: int, known: Ranges) -> None:
        with contextlib.suppress(DamagedModel):
            table = root.reader.table(position)
            low, high = sorted((position, table.vtable))
            self.found.doubtful.append((low, high - low + 4))
            self._unknown += [position + distance for distance in table.slots if distance]
        with contextlib.suppress(DamagedModel):
            elements = root.reader.vector(position, 4)
            if not known.touch(*elements):
                root.reader.spend(elements.size)
                self._unknown += range(elements.offset, elements.end, 4)
        root.reader.spend(0)  # Running out of allowance is no wrong guess, so it must not pass.
