"""Cuts the data of buffers out of a flatbuffer, and puts it back.

Cutting bytes out moves everything behind them, so every offset that reaches across a cut has to be
corrected. Bytes are cut in multiples of 16, so that all else keeps its alignment. The rest of each
vector stays behind as a zeroed stub. To undo a cut, it is enough to know where its stub is. So the
blob stores, for each buffer, the offset that would point at the stub: its stub offset.

Data that something else might also refer to is kept where it is, and the blob has it twice.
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
from blobtool.model.links import ABSOLUTE, FORWARD, VTABLE, Link, OffsetSurvey, Ranges, survey
from blobtool.model.parts import Buffer

KEPT, OUTSIDE = 1, 2
"""The flags in the two low bits of a stub offset."""
_FLAGS = KEPT | OUTSIDE


class _BufferSite(NamedTuple):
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


class _PositionMap:
    """Maps positions, given how far the bytes from each of several positions on move."""

    def __init__(self, steps: Iterable[tuple[int, int]]) -> None:
        ordered = sorted(steps)
        self._starts = [start for start, _ in ordered]
        self._totals = [0, *accumulate(distance for _, distance in ordered)]

    def __call__(self, position: int) -> int:
        return position + self._totals[bisect_right(self._starts, position)]

    def affected(self, links: Iterable[Link]) -> list[Link]:
        """Leaves out the many links that lie wholly behind the last step, and so move as one."""
        last = self._starts[-1]
        return [link for link in links if link[0] < last or link[1] < last or link[2] is ABSOLUTE]

    def correct(self, graph: bytearray, links: Iterable[Link], has_moved: bool) -> None:
        """Store what each link must hold after the move, which `graph` has or has not yet made."""
        starts, totals = self._starts, self._totals
        for source, target, (layout, per_target, per_source) in links:
            moved = source + totals[bisect_right(starts, source)]
            target += totals[bisect_right(starts, target)]
            position = moved if has_moved else source
            if not 0 <= position <= len(graph) - layout.size:
                raise DamagedBlob("a buffer's stub lies outside its graph")
            try:
                layout.pack_into(graph, position, per_target * target + per_source * moved)
            except struct.error:
                raise DamagedBlob("an offset is out of range") from None


@dataclass(frozen=True)
class CutGraph:
    graph: bytearray
    """Has room for the header."""
    stub_offsets: list[int]
    pointers: list[int]
    """For each buffer, the offset in `graph` that has yet to be pointed at its new position."""


def cut_out(
    model: Model, found: OffsetSurvey, moved: Sequence[Buffer], end: int, sized: bool
) -> CutGraph:
    """Take `moved` out of the first `end` bytes. If `sized`, stubs keep their vector's length."""
    sites = _safe_sites(model, found, moved)
    shift = _PositionMap([(header.START, header.SIZE), *((s.cut.end, -s.cut.size) for s in sites)])
    source = memoryview(model.data)
    graph, position = bytearray(source[: header.START]) + bytes(header.SIZE), header.START
    for site in sorted(sites):
        blank = site.data if sized else site.whole
        graph += source[position : blank.offset]
        graph += bytes(blank.size - site.cut.size)
        position = blank.end
    graph += source[position:end]
    outside = [(b.table.field(1), b.data.offset, ABSOLUTE) for b in moved if b.is_outside]
    shift.correct(graph, shift.affected(found.links) + outside, has_moved=True)
    stub_offsets, pointers = [], []
    for buffer in moved:
        pointer = buffer.element if buffer.is_outside else buffer.table.field(0)
        stub = buffer.table.position if buffer.is_outside else buffer.data.offset - 4
        is_kept = _BufferSite(buffer.data, buffer.is_outside) not in sites
        stub_offsets.append(
            shift(stub) - shift(pointer) | KEPT * is_kept | OUTSIDE * buffer.is_outside
        )
        pointers.append(shift(pointer))
    return CutGraph(graph, stub_offsets, pointers)


def _safe_sites(model: Model, found: OffsetSurvey, moved: Sequence[Buffer]) -> set[_BufferSite]:
    """The sites that nothing else uses, and that no offset of unknown meaning may reach across."""
    leaving = {buffer.element for buffer in moved}
    staying = [
        _BufferSite(buffer.data, buffer.is_outside).whole
        for buffer in model.buffers
        if buffer.data.offset and buffer.element not in leaving
    ]
    last = max((buffer.data.end for buffer in moved), default=0)
    taken = Ranges(run for run in (*found.occupied, *found.doubtful, *staying) if run[0] < last)
    sites = sorted({_BufferSite(b.data, b.is_outside) for b in moved}, key=lambda site: site.whole)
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
        raise DamagedBlob("a buffer's stub lies outside its graph")
    graph[position : position + len(value)] = value


class _Destination(NamedTuple):
    """Where a buffer's data goes back to, and the links that must lead there again."""

    site: _BufferSite
    is_kept: bool
    links: list[Link]


def put_back(
    model: Model, end: int, stub_offsets: Mapping[int, int], values: Mapping[int, Bytes]
) -> list[Bytes]:
    """The pieces of the original of a packed model, whose graph is its first `end` bytes.

    `stub_offsets` and `values` are by buffer index.
    """
    destinations = {
        index: _destination(model.buffers[index], stub_offset, len(values[index]))
        for index, stub_offset in stub_offsets.items()
    }
    cut = {goal.site: values[index] for index, goal in destinations.items() if not goal.is_kept}
    shift = _PositionMap([(header.END, -header.SIZE), *((s.cut.offset, s.cut.size) for s in cut)])
    graph = bytearray(memoryview(model.data)[:end])
    links = [link for link in shift.affected(survey(model).links) if max(link[:2]) < end]
    links += [link for goal in destinations.values() for link in goal.links]
    shift.correct(graph, links, has_moved=False)
    for index, goal in destinations.items():
        if goal.is_kept:
            _put(graph, goal.site.data.offset, values[index])
        elif not goal.site.is_outside:
            _put(graph, goal.site.whole.offset, struct.pack("<I", goal.site.data.size))
    return _interleaved(memoryview(graph), cut)


def stub_size(buffer: Buffer, stub_offset: int) -> int:
    """The size that a buffer's data had, if its stub was left with its length."""
    reader = buffer.table.reader
    if stub_offset & OUTSIDE:
        return int(reader.table(buffer.element + (stub_offset & ~_FLAGS)).scalar(2, "Q"))
    stub = buffer.table.field(0) + (stub_offset & ~_FLAGS)
    return int.from_bytes(reader.data[stub : stub + 4], "little")


def _destination(buffer: Buffer, stub_offset: int, size: int) -> _Destination:
    pointer = buffer.element if stub_offset & OUTSIDE else buffer.table.field(0)
    stub = pointer + (stub_offset & ~_FLAGS)
    links = [(pointer, stub, FORWARD)]
    offset = stub + 4
    if stub_offset & OUTSIDE:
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
    return _Destination(
        _BufferSite(Span(offset, size), bool(stub_offset & OUTSIDE)),
        bool(stub_offset & KEPT),
        links,
    )


def _interleaved(graph: memoryview, cut: Mapping[_BufferSite, Bytes]) -> list[Bytes]:
    pieces: list[Bytes] = [graph[: header.START]]
    position = header.END
    for site in sorted(cut):
        if site.data.offset < position or site.data.end - site.cut.size > len(graph):
            raise DamagedBlob("a buffer's stub lies outside its graph")
        pieces += [graph[position : site.data.offset], cut[site]]
        position = site.data.end - site.cut.size
    return [*pieces, graph[position:]]
