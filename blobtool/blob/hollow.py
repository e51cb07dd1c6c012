"""Cuts the data of buffers out of a flatbuffer, and puts it back.

Bytes are cut in multiples of 16, so that all else keeps its alignment. What is left of a vector,
its stub, is zeroed. A buffer's home says how far its stub is from the offset that pointed to it.
"""

import struct
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from blobtool.blob import header
from blobtool.blob.header import DamagedBlob
from blobtool.model import Model, Span
from blobtool.model.flatbuffer import Bytes
from blobtool.model.links import ABSOLUTE, FORWARD, VTABLE, Link, Ranges, Survey, survey
from blobtool.model.parts import Buffer

KEPT, OUTSIDE = 1, 2
"""The flags in the two low bits of a home."""
_FLAGS = KEPT | OUTSIDE


class _Site(NamedTuple):
    """Where a buffer's data was, or will be again."""

    data: Span
    is_outside: bool

    @property
    def whole(self) -> Span:
        return self.data if self.is_outside else Span(self.data.offset - 4, self.data.size + 4)

    @property
    def cut(self) -> Span:
        """Outside data has no length before it, so a byte stays to keep neighbours apart."""
        return Span(self.data.offset + self.is_outside, (self.data.size - self.is_outside) & ~15)


class _Shift:
    """Maps positions, given how far the bytes from each of several positions on move."""

    def __init__(self, steps: Iterable[tuple[int, int]]) -> None:
        ordered = sorted(steps)
        self._starts = [start for start, _ in ordered]
        self._totals = [0, *accumulate(distance for _, distance in ordered)]

    def __call__(self, position: int) -> int:
        return position + self._totals[bisect_right(self._starts, position)]

    def correct(self, graph: bytearray, links: Iterable[Link], has_moved: bool) -> None:
        """Store what each link must hold after the move, which `graph` has or has not yet made."""
        starts, totals = self._starts, self._totals
        for source, target, (layout, per_target, per_source) in links:
            moved = source + totals[bisect_right(starts, source)]
            target += totals[bisect_right(starts, target)]
            position = moved if has_moved else source
            if not 0 <= position <= len(graph) - layout.size:
                raise DamagedBlob("a buffer's home lies outside its graph")
            try:
                layout.pack_into(graph, position, per_target * target + per_source * moved)
            except struct.error:
                raise DamagedBlob("an offset is out of range") from None


@dataclass(frozen=True)
class Hollow:
    graph: bytearray
    """Has room for the header."""
    homes: list[int]
    pointers: list[int]
    """For each buffer, the offset in `graph` that has yet to be pointed at its new place."""


def hollow(model: Model, found: Survey, moved: Sequence[Buffer], end: int, sized: bool) -> Hollow:
    """Take `moved` out of the first `end` bytes. If `sized`, stubs keep their vector's length."""
    sites = _safe_sites(model, found, moved)
    shift = _Shift([(header.START, header.SIZE), *((s.cut.end, -s.cut.size) for s in sites)])
    source = memoryview(model.data)
    graph, position = bytearray(source[: header.START]) + bytes(header.SIZE), header.START
    for site in sorted(sites):
        blank = site.data if sized else site.whole
        graph += source[position : blank.offset]
        graph += bytes(blank.size - site.cut.size)
        position = blank.end
    graph += source[position:end]
    outside = [(b.table.field(1), b.data.offset, ABSOLUTE) for b in moved if b.is_outside]
    shift.correct(graph, found.links + outside, has_moved=True)
    homes, pointers = [], []
    for buffer in moved:
        pointer = buffer.element if buffer.is_outside else buffer.table.field(0)
        stub = buffer.table.position if buffer.is_outside else buffer.data.offset - 4
        is_kept = _Site(buffer.data, buffer.is_outside) not in sites
        homes.append(shift(stub) - shift(pointer) | KEPT * is_kept | OUTSIDE * buffer.is_outside)
        pointers.append(shift(pointer))
    return Hollow(graph, homes, pointers)


def _safe_sites(model: Model, found: Survey, moved: Sequence[Buffer]) -> set[_Site]:
    """The sites that nothing else uses, and that no offset of unknown meaning may reach across."""
    leaving = {buffer.element for buffer in moved}
    staying = [
        _Site(buffer.data, buffer.is_outside).whole
        for buffer in model.buffers
        if buffer.data.offset and buffer.element not in leaving
    ]
    taken = Ranges([*found.occupied, *found.doubtful, *staying])
    sites = sorted({_Site(b.data, b.is_outside) for b in moved}, key=lambda site: site.whole)
    safe, reach = set(), 0
    for site, following in zip(sites, [*sites[1:], None], strict=False):
        is_alone = reach <= site.whole.offset and not (
            following and following.whole.offset < site.whole.end
        )
        if is_alone and not taken.touch(*site.whole):
            safe.add(site)
        reach = max(reach, site.whole.end)
    return safe


def _put(graph: bytearray, position: int, value: Bytes) -> None:
    if position < 0 or position + len(value) > len(graph):
        raise DamagedBlob("a buffer's home lies outside its graph")
    graph[position : position + len(value)] = value


class _Return(NamedTuple):
    site: _Site
    is_kept: bool
    links: list[Link]


def refill(
    model: Model, end: int, homes: Mapping[int, int], values: Mapping[int, Bytes]
) -> list[Bytes]:
    """The pieces of the original of a hollow model, whose graph is its first `end` bytes.

    `homes` and `values` are by buffer index.
    """
    returns = {
        index: _return(model.buffers[index], home, len(values[index]))
        for index, home in homes.items()
    }
    cut = {way.site: values[index] for index, way in returns.items() if not way.is_kept}
    shift = _Shift([(header.END, -header.SIZE), *((s.cut.offset, s.cut.size) for s in cut)])
    graph = bytearray(memoryview(model.data)[:end])
    links = [link for link in survey(model).links if link[0] < end and link[1] < end]
    links += [link for way in returns.values() for link in way.links]
    shift.correct(graph, links, has_moved=False)
    for index, way in returns.items():
        if way.is_kept:
            _put(graph, way.site.data.offset, values[index])
        elif not way.site.is_outside:
            _put(graph, way.site.whole.offset, struct.pack("<I", way.site.data.size))
    return _interleaved(memoryview(graph), cut)


def stub_size(buffer: Buffer, home: int) -> int:
    """The size that a buffer's data had, if its stub was left with its length."""
    reader = buffer.table.reader
    if home & OUTSIDE:
        return int(reader.table(buffer.element + (home & ~_FLAGS)).scalar(2, "Q"))
    stub = buffer.table.field(0) + (home & ~_FLAGS)
    return int.from_bytes(reader.data[stub : stub + 4], "little")


def _return(buffer: Buffer, home: int, size: int) -> _Return:
    pointer = buffer.element if home & OUTSIDE else buffer.table.field(0)
    stub = pointer + (home & ~_FLAGS)
    links = [(pointer, stub, FORWARD)]
    offset = stub + 4
    if home & OUTSIDE:
        table = buffer.table.reader.table(stub)
        offset = table.scalar(1, "Q")
        links += [
            (stub, table.vtable, VTABLE),
            (table.field(1), offset, ABSOLUTE),
        ]
        if table.field(0):
            links.append((table.field(0), table.vector(0).offset - 4, FORWARD))
    if not size:
        raise DamagedBlob("a buffer has lost its data")
    return _Return(_Site(Span(offset, size), bool(home & OUTSIDE)), bool(home & KEPT), links)


def _interleaved(graph: memoryview, cut: Mapping[_Site, Bytes]) -> list[Bytes]:
    pieces: list[Bytes] = [graph[: header.START]]
    position = header.END
    for site in sorted(cut):
        if site.data.offset < position or site.data.end - site.cut.size > len(graph):
            raise DamagedBlob("a buffer's home lies outside its graph")
        pieces += [graph[position : site.data.offset], cut[site]]
        position = site.data.end - site.cut.size
    return [*pieces, graph[position:]]
