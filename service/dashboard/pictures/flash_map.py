"""Where a blob's bytes lie, cut into rows like a memory dump."""

from collections.abc import Iterator
from typing import NamedTuple

from blobtool.blob import Blob
from blobtool.blob.header import END, SIZE

_MOST_ROWS = 16
_SHORTEST_ROW = 256


class Region(NamedTuple):
    kind: str
    name: str
    offset: int
    size: int


class Piece(NamedTuple):
    """The part of a region that is in one row. `start` counts from the row's first byte."""

    number: int
    region: Region
    start: int
    size: int


class FlashMap(NamedTuple):
    row_size: int
    rows: list[list[Piece]]
    totals: dict[str, int]
    """Bytes of each kind. They add up to the blob's size."""


def flash_map(blob: Blob) -> FlashMap:
    total, row_size = len(blob.data), _SHORTEST_ROW
    while row_size * _MOST_ROWS < total:
        row_size *= 2
    rows: list[list[Piece]] = [[] for _ in range(0, total, row_size)]
    totals: dict[str, int] = {}
    for number, region in enumerate(regions_of(blob)):
        totals[region.kind] = totals.get(region.kind, 0) + region.size
        end = region.offset + region.size
        for row in range(region.offset // row_size, (end - 1) // row_size + 1):
            start, stop = max(region.offset, row * row_size), min(end, (row + 1) * row_size)
            rows[row].append(Piece(number, region, start % row_size, stop - start))
    return FlashMap(row_size, rows, totals)


def regions_of(blob: Blob) -> Iterator[Region]:
    """Every byte is in exactly one. Tensors that share their data count as the first of them."""
    reached = 0
    for region in sorted(_parts(blob), key=lambda part: part.offset):
        if region.size and region.offset >= reached:
            if region.offset > reached:
                yield from _between(blob, reached, region.offset)
            yield region
            reached = region.offset + region.size
    if reached < len(blob.data):
        yield from _between(blob, reached, len(blob.data))


def _between(blob: Blob, start: int, end: int) -> Iterator[Region]:
    """In a file that was left in place, all that is no tensor is the rest of the model."""
    split = min(max(len(blob.payload), start), end) if blob.in_place else start
    kind, name = ("graph", "graph") if blob.tensors else ("model", "the model, unparsed")
    regions = (
        Region(kind, name, start, split - start),
        Region("padding", "padding", split, end - split),
    )
    yield from (region for region in regions if region.size)


def _parts(blob: Blob) -> Iterator[Region]:
    header = blob.header
    if blob.in_place:
        yield Region("header", "header", len(blob.data) - SIZE, SIZE)
    else:
        graph_end = header.table - header.padding
        yield Region("header", "header", 0, END if blob.model else graph_end)
        yield Region("graph", "graph", END, graph_end - END if blob.model else 0)
    yield Region("table", "tensor table", header.table, header.table_size)
    for tensor in blob.tensors:
        yield Region("weights", tensor.name, *tensor.data)
    yield Region("keys", "keys and files", *header.records)
    yield Region("keys", "the model's own archive", *header.archive)
