"""Encodes one part of an NPU's program in codec 2, or in codec 1's way if that cannot be done."""

import math

from blobtool.delta.choice import encode_task
from blobtool.delta.coding import Template
from blobtool.delta.encoder import Encoder
from blobtool.delta.ethos_u.pairing import Part, is_unchanged
from blobtool.delta.ethos_u.records import record_scripts
from blobtool.delta.ethos_u.streams import stream_scripts
from blobtool.delta.grids import flat_grid
from blobtool.delta.tasks import Task, split
from blobtool.model import Span

_POOR = 4
"""Bits per byte above which plain bytes, or no base at all, might do better."""


def encode_part(encoder: Encoder, part: Part) -> None:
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
        if bits < _POOR * new.size:
            break
    if best and (bits < _POOR * new.size or bits < encoder.try_bytes(new.end, bits)):
        encoder.put_npu(best)
    else:
        _encode_as_bytes(encoder, new, old)
    encoder.put_bytes(new.end)


def _encode_as_bytes(encoder: Encoder, new: Span, old: Span | None) -> None:
    before = flat_grid(encoder.base, old, "int8") if old else None
    for task in split(Task(flat_grid(encoder.result, new, "int8"), before, Template.WEIGHTS)):
        encode_task(encoder, task, {})
