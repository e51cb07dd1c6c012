"""Finds every offset in a model, so that bytes can be taken out of it or put into it."""

import contextlib
import struct
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from itertools import accumulate
from typing import NamedTuple

from blobtool.model import schema
from blobtool.model.flatbuffer import DamagedModel, Span, Table
from blobtool.model.parts import Model
from blobtool.model.reader import outside_span


class Kind(Enum):
    FORWARD = "<I"
    VTABLE = "<i"
    ABSOLUTE = "<Q"


class Link(NamedTuple):
    source: int
    target: int
    kind: Kind

    def value(self, source: int, target: int) -> int:
        """What to store once its two ends have moved."""
        if self.kind is Kind.ABSOLUTE:
            return target
        return target - source if self.kind is Kind.FORWARD else source - target


@dataclass
class Survey:
    links: list[Link] = field(default_factory=list)
    values: list[Span] = field(default_factory=list)
    """All else that is understood, apart from the data of buffers."""
    doubtful: list[Span] = field(default_factory=list)
    """What fields of a newer schema would reach across, if they should be offsets."""

    @property
    def offsets(self) -> list[Span]:
        return [Span(link.source, struct.calcsize(link.kind.value)) for link in self.links]

    @property
    def occupied(self) -> list[Span]:
        return self.values + self.offsets


class Ranges:
    """Tells quickly whether a span touches any of many."""

    def __init__(self, spans: Iterable[Span]) -> None:
        ordered = sorted(span for span in spans if span.size)
        self._starts = [span.offset for span in ordered]
        self._reach = list(accumulate((span.end for span in ordered), max))

    def touch(self, span: Span) -> bool:
        before = bisect_right(self._starts, span.end - 1)
        return before > 0 and self._reach[before - 1] > span.offset


def survey(model: Model) -> Survey:
    """Visit all of the flatbuffer. This also finds damage in the parts that reading skips."""
    walk = _Walk(model)
    root = Table.root(model.data)
    walk.found.links.append(Link(0, root.position, Kind.FORWARD))
    walk.found.values.append(Span(4, 4))
    walk.table(root, schema.MODELS[model.format])
    walk.guess(root)
    _refuse_overlaps(walk.found, model)
    for operator in model.operators():
        if span := outside_span(operator.table, 9):
            walk.found.links.append(Link(operator.table.field(9), span.offset, Kind.ABSOLUTE))
            walk.found.values.append(span)
    return walk.found


def _refuse_overlaps(found: Survey, model: Model) -> None:
    """Correcting an offset must change nothing else."""
    outside = [operator.custom_options for operator in model.operators()]
    values = Ranges([*found.values, *outside, *(buffer.data for buffer in model.buffers)])
    meanings: dict[int, Link] = {}
    for link, span in zip(found.links, found.offsets, strict=True):
        if values.touch(span) or meanings.setdefault(link.source, link) != link:
            raise DamagedModel(f"the offset at byte {link.source:,} is also part of something else")


class _Walk:
    def __init__(self, model: Model) -> None:
        self.found = Survey()
        self._model = model
        self._buffer_fields = {buffer.table.field(0) for buffer in model.buffers}
        self._seen: set[tuple[int, int]] = set()
        self._unknown: list[int] = []

    def table(self, table: Table, fields: schema.Fields) -> None:
        if (table.position, id(fields)) in self._seen:
            return
        self._seen.add((table.position, id(fields)))
        self.found.links.append(Link(table.position, table.vtable, Kind.VTABLE))
        self.found.values.append(Span(table.vtable, 4 + 2 * len(table.slots)))
        for slot, distance in enumerate(table.slots):
            if distance:
                self._field(table, slot, fields[slot] if slot < len(fields) else "?")

    def _field(self, table: Table, slot: int, kind: schema.Field) -> None:
        position = table.field(slot)
        if kind == "?":
            self._unknown.append(position)
        if isinstance(kind, str) and kind not in schema.ELEMENT_SIZES:
            scalar = Span(position, schema.SCALAR_SIZES.get(kind, 1))
            table.reader.require(*scalar, "a field")
            self.found.values.append(scalar)
            return
        target = self._follow(table, position)
        if isinstance(kind, str):
            span = table.reader.vector(target, schema.ELEMENT_SIZES[kind])
            whole = Span(target, 4 + span.size + (kind == "S"))
            table.reader.require(*whole, "a string")
            if position not in self._buffer_fields:
                self.found.values.append(whole)
        elif isinstance(kind, schema.Many):
            span = table.reader.vector(target, 4)
            self.found.values.append(Span(target, 4))
            for element in range(span.offset, span.end, 4):
                self.table(table.reader.table(self._follow(table, element)), kind.fields)
        elif isinstance(kind, schema.One):
            self.table(table.reader.table(target), kind.fields)
        else:
            self.table(table.reader.table(target), kind.kinds.get(table.scalar(slot - 1, "B"), ""))

    def _follow(self, table: Table, position: int) -> int:
        target = table.reader.follow(position)
        self.found.links.append(Link(position, target, Kind.FORWARD))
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
                self.found.doubtful.append(Span(position, distance + 4))
                if not known.touch(Span(target, 4)):
                    self._guess_object(root, target, known)

    def _guess_object(self, root: Table, position: int, known: Ranges) -> None:
        with contextlib.suppress(DamagedModel):
            table = root.reader.table(position)
            low, high = sorted((position, table.vtable))
            self.found.doubtful.append(Span(low, high - low + 4))
            self._unknown += [position + distance for distance in table.slots if distance]
        with contextlib.suppress(DamagedModel):
            elements = root.reader.vector(position, 4)
            if not known.touch(elements):
                root.reader.spend(elements.size)
                self._unknown += range(elements.offset, elements.end, 4)
        root.reader.spend(0)  # Running out of allowance is no wrong guess, so it must not pass.
