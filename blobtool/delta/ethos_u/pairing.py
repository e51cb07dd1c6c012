"""Pairs each weight stream and block of records with what the old model has for its channels.

Layers are paired by their shapes and order. Vela may cut a layer at other channels than last
time, so a new part can start inside an old one, and go on into the next.
"""

import difflib
from collections.abc import Iterator
from typing import NamedTuple

from blobtool.blob import Blob
from blobtool.delta.ethos_u.commands import NpuLayer, Operation, npu_layers
from blobtool.model import Span

RECORD_SIZE = 10


class LayerPair(NamedTuple):
    new: NpuLayer
    old: NpuLayer | None


class NpuPart(NamedTuple):
    new: Span
    old: list[Span]
    """Several only for a stream that continues from one old stream to the next."""
    layer: int
    is_records: bool = False
    is_fast: bool = False
    skipped_share: float = 0
    """How far into the first old stream this one starts."""


class _Overlap(NamedTuple):
    """An old operation, and the channels of it that a new one has."""

    operation: Operation
    first: int
    channels: int


def is_unchanged(base: bytes, result: bytes, part: NpuPart) -> bool:
    return bool(part.old) and bytes(part.old[0].of(base)) == bytes(part.new.of(result))


def pair_layers(old: Blob | None, new: Blob) -> list[LayerPair]:
    news = npu_layers(new)
    olds = npu_layers(old) if old and news else []
    before, after = ([(layer.kernel, layer.shape) for layer in side] for side in (olds, news))
    found: dict[int, NpuLayer] = {}
    if before == after:
        found = dict(enumerate(olds))
    else:
        for _, start, end, *others in difflib.SequenceMatcher(None, before, after).get_opcodes():
            found |= zip(range(*others), olds[start:end], strict=False)
    return [LayerPair(layer, found.get(index)) for index, layer in enumerate(news)]


def npu_parts(layers: list[LayerPair]) -> list[NpuPart]:
    """In order of offset, without overlaps."""
    parts = [part for index, pair in enumerate(layers) for part in layer_parts(pair, index)]
    apart: list[NpuPart] = []
    for part in sorted(parts, key=lambda part: part.new.offset):
        if not apart or part.new.offset >= apart[-1].new.end:
            apart.append(part)
    return apart


def layer_parts(pair: LayerPair, layer: int = 0) -> Iterator[NpuPart]:
    first = 0
    for new in pair.new.operations:
        overlaps = list(_overlaps(pair.old, first, first + new.channels)) if pair.old else []
        first += new.channels
        for core, span in enumerate(new.weights):
            usable = [o for o in overlaps if len(o.operation.weights) > core]
            olds = [o.operation.weights[core] for o in usable if o.operation.is_fast == new.is_fast]
            share = usable[0].first / usable[0].operation.channels if olds else 0
            yield NpuPart(span, olds, layer, is_fast=new.is_fast, skipped_share=share)
        for core in range(len(new.records)):
            yield from _record_parts(new.records, core, overlaps, layer)


def _overlaps(old: NpuLayer, first: int, end: int) -> Iterator[_Overlap]:
    start = 0
    for operation in old.operations:
        low, high = max(first, start), min(end, start + operation.channels)
        if low < high:
            yield _Overlap(operation, low - start, high - low)
        start += operation.channels


def _record_parts(
    spans: tuple[Span, ...], core: int, overlaps: list[_Overlap], layer: int
) -> Iterator[NpuPart]:
    """A part for each old block. The cores take turns with the channels."""
    rest, cores = spans[core], len(spans)
    usable = [overlap for overlap in overlaps if len(overlap.operation.records) == cores]
    for number, (operation, first, count) in enumerate(usable, 1):
        size = rest.size if number == len(usable) else min(count // cores * RECORD_SIZE, rest.size)
        old = Span(operation.records[core].offset + first // cores * RECORD_SIZE, size)
        if size:
            yield NpuPart(Span(rest.offset, size), [old], layer, is_records=True)
        rest = Span(rest.offset + size, rest.size - size)
    if rest.size:
        yield NpuPart(rest, [], layer, is_records=True)
