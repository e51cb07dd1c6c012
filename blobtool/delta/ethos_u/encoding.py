"""Encodes one part of an NPU's program in codec 2, or in codec 1's way if that cannot be done."""

import math
from dataclasses import replace

from blobtool.delta.choice import encode_task
from blobtool.delta.coding import Template
from blobtool.delta.encoder import Encoder
from blobtool.delta.ethos_u.pairing import NpuPart, is_unchanged
from blobtool.delta.ethos_u.records import record_scripts
from blobtool.delta.ethos_u.streams import stream_scripts
from blobtool.delta.grids import Grid, flat_grid
from blobtool.delta.tasks import CodingTask, split
from blobtool.model import Span

_FAST_ROW = 512
_POOR_BITS_PER_BYTE = 4
"""Bits per byte above which plain bytes, or no base at all, might do better."""


def encode_part(encoder: Encoder, part: NpuPart) -> None:
    new = part.new
    encoder.put_bytes(new.offset)
    old = part.old[0] if part.old and part.old[0].end <= len(encoder.base) else None
    is_readable = old and encoder.can_read(old.offset, new.offset)
    if old and is_readable and is_unchanged(encoder.base, encoder.result, part):
        encoder.put_copy(old.offset, new.size)
        return
    bits, best = math.inf, None
    scripts = record_scripts if part.is_records else stream_scripts
    for script in () if part.is_fast else scripts(encoder, part):
        if (tried := encoder.try_npu(script, bits)) < bits:
            bits, best = tried, script
        if bits < _POOR_BITS_PER_BYTE * new.size:
            break
    if best and (bits < _POOR_BITS_PER_BYTE * new.size or bits < encoder.try_bytes(new.end, bits)):
        encoder.put_npu(best)
    else:
        _encode_as_bytes(encoder, part, old)
    encoder.put_bytes(new.end)


def _encode_as_bytes(encoder: Encoder, part: NpuPart, old: Span | None) -> None:
    after = flat_grid(encoder.result, part.new, "int8")
    before = flat_grid(encoder.base, old, "int8") if old else None
    if part.is_fast and before and before.count == after.count > 4 * _FAST_ROW:
        after, before = _in_rows(after), _in_rows(before)
    for task in split(CodingTask(after, before, Template.WEIGHTS)):
        encode_task(encoder, task, {})


def _in_rows(grid: Grid) -> Grid:
    """The fast format keeps each weight where it is, so in rows its neighbours can predict it."""
    rows, header = divmod(grid.width, _FAST_ROW)
    return replace(grid, offset=grid.offset + header, rows=rows, width=_FAST_ROW)
