"""Finds every offset in a model, so that bytes can be taken out of it or put into it.

A flatbuffer does not say which of its fields are offsets, so the walk follows the description in
`schema.py`. It notes each offset as a link, and every other field as a value that must stay as it
is. A field of a newer schema could be either, so whatever it might reach across is doubtful.
"""

import contextlib
import struct
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate, starmap
from operator import add, itemgetter
from typing import NamedTuple

from blobtool.model import schema
from blobtool.model.flatbuffer import DamagedModel, Table
from blobtool.model.parts import Model
from blobtool.model.reader import outside_span


class LinkEncoding(NamedTuple):
    """A link is stored as its target and its source, each times a factor."""

    layout: struct.Struct
    per_target: int
    per_source: int


FORWARD = LinkEncoding(struct.Struct("<I"), 1, -1)
VTABLE = LinkEncoding(struct.Struct("<i"), -1, 1)
ABSOLUTE = LinkEncoding(struct.Struct("<Q"), 1, 0)

# A model has tens of thousands of both, so they are plain tuples.
Link = tuple[int, int, LinkEncoding]
"""Source, target and encoding."""
Run = tuple[int, int]
"""Offset and size, as in a Span."""


@dataclass
class OffsetSurvey:
    links: list[Link] = field(default_factory=list)
    values: list[Run] = field(default_factory=list)
    """All else that is understood, apart from the data of buffers."""
    doubtful: list[Run] = field(default_factory=list)
    """What fields of a newer schema would reach across, if they should be offsets."""

    @property
    def end(self) -> int:
        """Where the last value or link ends."""
        link_ends = (source + encoding.layout.size for source, _, encoding in self.links)
        return max(max(starmap(add, self.values)), max(link_ends))

    @property
    def occupied(self) -> list[Run]:
        """The bytes of all values and links."""
        return self.values + [(source, encoding.layout.size) for source, _, encoding in self.links]


class Ranges:
    """Tells quickly whether a span touches any of many."""

    def __init__(self, runs: Iterable[Run]) -> None:
        ordered = sorted(filter(itemgetter(1), runs), key=itemgetter(0))
        self._starts = list(map(itemgetter(0), ordered))
        ends = map(add, self._starts, map(itemgetter(1), ordered))
        self._reach = [0, *accumulate(ends, max)]

    def touch(self, offset: int, size: int) -> bool:
        return self._reach[bisect_left(self._starts, offset + size)] > offset

    def touching(self, offsets: list[int], size: int) -> list[int]:
        starts, reach = self._starts, self._reach
        return [at for at in offsets if reach[bisect_left(starts, at + size)] > at]


def survey(model: Model) -> OffsetSurvey:
    """Visit all of the flatbuffer. This also finds damage in the parts that reading skips."""
    walk = _OffsetFinder(model)
    walk.guess()
    _refuse_overlaps(walk.found, model)
    for operator in model.operators():
        if span := outside_span(operator.table, 9):
            walk.found.links.append((operator.table.field(9), span.offset, ABSOLUTE))
            walk.found.values.append(span)
    return walk.found


def _refuse_overlaps(found: OffsetSurvey, model: Model) -> None:
    """Correcting an offset must change nothing else."""
    outside = [operator.custom_options for operator in model.operators()]
    values = Ranges([*found.values, *outside, *(buffer.data for buffer in model.buffers)])
    meanings = {link[0]: link for link in found.links}
    shared = values.touching(list(meanings), 4)
    if len(meanings) < len(found.links):
        shared += [link[0] for link in found.links if meanings[link[0]] != link]
    if shared:
        raise DamagedModel(f"the offset at byte {shared[0]:,} is also part of something else")


class _TablePlan(NamedTuple):
    """The fields that a vtable says are present, by their distance from the table's start."""

    scalars: list[tuple[int, int]]
    """Each with its size."""
    reach: int
    """Where the last of the scalars ends."""
    unknown: list[int]
    vectors: list[tuple[int, int, int]]
    """Each with the size of an element, and the size of all else: its length, a string's zero."""
    tables: list[tuple[int, int, schema.ChildTable | schema.VectorOfTables | schema.Union]]
    """Each with its slot and its description."""


def _plan(slots: tuple[int, ...], fields: schema.Fields) -> _TablePlan:
    scalars, unknown, vectors, tables = [], [], [], []
    for slot, distance in enumerate(slots):
        kind = fields[slot] if slot < len(fields) else "?"
        if not distance:
            continue
        if not isinstance(kind, str):
            tables.append((distance, slot, kind))
        elif kind in schema.ELEMENT_SIZES:
            vectors.append((distance, schema.ELEMENT_SIZES[kind], 4 + (kind == "S")))
        else:
            scalars.append((distance, schema.SCALAR_SIZES.get(kind, 1)))
            unknown += [distance] * (kind == "?")
    return _TablePlan(scalars, max(map(sum, scalars), default=0), unknown, vectors, tables)


class _OffsetFinder:
    def __init__(self, model: Model) -> None:
        root = self._root = Table.root(model.data)
        self.found = OffsetSurvey([(0, root.position, FORWARD)], [(4, 4)])
        self._model = model
        self._buffer_fields = {buffer.table.field(0) for buffer in model.buffers}
        self._plans: dict[tuple[int, int], _TablePlan] = {}
        self._seen: set[tuple[int, int]] = set()
        self._unknown: list[int] = []
        self._table(root, schema.MODELS[model.format])

    def _table(self, table: Table, fields: schema.Fields) -> None:
        start, reader, links, values = (
            table.position,
            table.reader,
            self.found.links,
            self.found.values,
        )
        if (key := (start, id(fields))) in self._seen:
            return
        self._seen.add(key)
        links.append((start, table.vtable, VTABLE))
        if (plan := self._plans.get((table.vtable, key[1]))) is None:
            plan = self._plans[table.vtable, key[1]] = _plan(table.slots, fields)
            values.append((table.vtable, 4 + 2 * len(table.slots)))
        if plan.scalars:
            reader.require(start, plan.reach, "a table")
            for distance, size in plan.scalars:
                values.append((start + distance, size))
            for distance in plan.unknown:
                self._unknown.append(start + distance)
        for distance, element_size, frame in plan.vectors:
            target = reader.follow(start + distance)
            links.append((start + distance, target, FORWARD))
            size = frame + reader.vector_size(target, element_size)
            if frame > 4:
                reader.require(target, size, "a string")
            if start + distance not in self._buffer_fields:
                values.append((target, size))
        for distance, slot, kind in plan.tables:
            self._tables(table, slot, start + distance, kind)

    def _tables(
        self,
        table: Table,
        slot: int,
        position: int,
        kind: schema.ChildTable | schema.VectorOfTables | schema.Union,
    ) -> None:
        reader = table.reader
        target = reader.follow(position)
        self.found.links.append((position, target, FORWARD))
        if isinstance(kind, schema.VectorOfTables):
            span = reader.vector(target, 4)
            self.found.values.append((target, 4))
            for element in range(span.offset, span.end, 4):
                member = reader.follow(element)
                self.found.links.append((element, member, FORWARD))
                self._table(reader.table(member), kind.fields)
        elif isinstance(kind, schema.ChildTable):
            self._table(reader.table(target), kind.fields)
        else:
            self._table(reader.table(target), kind.kinds.get(table.scalar(slot - 1, "B"), ""))

    def guess(self) -> None:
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
                    self._guess_object(self._root, target, known)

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
