"""The planner: decides how each part of a new blob is coded, and so writes a patch's body.

The planner first pairs each new tensor with an old one (matching.py), and lists what changed as
tasks (tasks.py, and opaque.py for bytes of unknown structure). It then walks through the new blob
from front to back. For each task it makes a few guesses, such as "the old values times the ratio of
the scales" or "no base at all", prices them on a copy of the real encoder, and refines the best
(choice.py). The bytes between tasks go to a parser, which finds the cheapest path through copies
and literals (native/parser.c). Weights that were compiled for an NPU have their own planner, in
ethos_u/. Last, patch.py has the device's decoder apply the finished patch, as proof.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import ThreadpoolController

from blobtool.blob import Blob
from blobtool.delta.choice import encode_task
from blobtool.delta.encoder import Encoder, Stretch
from blobtool.delta.ethos_u.encoding import encode_part
from blobtool.delta.ethos_u.pairing import LayerPair, NpuPart, npu_parts, pair_layers
from blobtool.delta.header import Profile
from blobtool.delta.matching import match_tensors
from blobtool.delta.opaque import opaque_tasks
from blobtool.delta.tasks import CodingTask, tensor_tasks
from blobtool.delta.transposes import with_transposes
from blobtool.model import Span

_DENSE_TENSOR = 256
"""Larger tensors are searched for copies only at intervals, as those are rare and long."""
_INDEX_ENTRIES = 1 << 21
_OPAQUE = 4096
_BLAS = ThreadpoolController().select(user_api="blas")
"""The planner's matrices are small: more threads only fight each other on a busy machine."""


@dataclass(frozen=True)
class Body:
    data: bytes
    profile: Profile
    matches: dict[int, int]
    """Positions in the old blob's tensors, by position in the new blob's."""
    tensor_bits: dict[int, float]
    """What each new tensor cost with its scales, where it was not left to copies."""
    npu_bits: list[tuple[LayerPair, float]]
    """What each layer of an Ethos-U program cost."""


def encode_bodies(old: Blob | None, new: Blob, profile: Profile) -> list[Body]:
    """One in codec 1, and one in codec 2 if the profile has it and the model can use it."""
    matches, layers = match_tensors(old, new) if old else {}, pair_layers(old, new)
    codecs = (1, 2) if layers and profile.codec >= 2 else (1,)
    with np.errstate(all="ignore"), _BLAS.limit(limits=1):
        return [_encode(old, new, replace(profile, codec=n), matches, layers) for n in codecs]


def smallest(bodies: list[Body]) -> Body:
    return min(bodies, key=lambda body: len(body.data))


def _encode(
    old: Blob | None, new: Blob, profile: Profile, matches: dict[int, int], layers: list[LayerPair]
) -> Body:
    base = old.data if old else b""
    searched = [*(_stretches(old, 0) if old else ()), *_stretches(new, len(base))]
    parts = npu_parts(layers)
    marks = [offset for part in parts for offset in (part.new.offset, part.new.end)]
    encoder = Encoder(base, new.data, profile, searched, marks)
    if new.in_place and not new.tensors:
        tasks = opaque_tasks(encoder, Span(0, len(new.data)), 0, -1, _stride(len(base)))
    else:
        tasks = _with_opaque_split(
            encoder, with_transposes(encoder, new, tensor_tasks(old, new, matches))
        )
    bits = _encode_in_order(
        encoder, tasks, parts if profile.codec == 2 else [], _single_scales(new)
    )
    encoder.put_bytes(len(new.data))
    spent = np.bincount([p.layer for p in parts], np.diff(encoder.bits_at_marks)[::2], len(layers))
    return Body(encoder.finish(), profile, matches, bits, list(zip(layers, spent, strict=True)))


def _with_opaque_split(encoder: Encoder, tasks: list[CodingTask]) -> list[CodingTask]:
    """A long row of bytes without a scale is some other tool's format, whose parts may move."""
    opened = []
    for task in tasks:
        new = task.new
        if new.kind.bits == 8 and new.rows == 1 and not new.scales and new.width > _OPAQUE:
            shift = task.old.offset - new.offset if task.old else 0
            stride = _sparse_stride(len(encoder.base))
            opened += opaque_tasks(encoder, Span(new.offset, new.width), shift, task.owner, stride)
        else:
            opened.append(task)
    return opened


def _encode_in_order(
    encoder: Encoder, tasks: list[CodingTask], parts: list[NpuPart], single_scales: dict[float, int]
) -> dict[int, float]:
    """The parts of an NPU's program take the place of the tasks that they overlap."""
    bits: dict[int, float] = defaultdict(float)
    waiting = deque(parts)
    for task in tasks:
        while waiting and waiting[0].new.offset < task.new.end:
            encode_part(encoder, waiting.popleft())
        if task.new.offset >= encoder.made and (spent := encode_task(encoder, task, single_scales)):
            bits[task.owner] += spent
    for part in waiting:
        encode_part(encoder, part)
    return dict(bits)


def _single_scales(blob: Blob) -> dict[float, int]:
    spans = [tensor.quantization.scale for tensor in blob.quantized if tensor.quantization]
    singles = sorted((span for span in spans if span.size == 4), reverse=True)
    return {float(np.frombuffer(span.of(blob.data), "<f4")[0]): span.offset for span in singles}


def _stretches(blob: Blob, address: int) -> Iterator[Stretch]:
    large = sorted({t.data for t in blob.tensors if t.data.size > _DENSE_TENSOR})
    rest = len(blob.data) - sum(span.size for span in large)
    stride, sparse = _stride(max(rest, 0)), _sparse_stride(len(blob.data))
    at = 0
    for span in large:
        if span.offset >= at:
            yield address + at, address + span.offset, stride
            at = span.offset + span.size
            yield address + span.offset, address + at, sparse
    yield address + at, address + len(blob.data), stride


def _stride(size: int) -> int:
    return size // _INDEX_ENTRIES + 1


def _sparse_stride(size: int) -> int:
    return max(64, _stride(size))
