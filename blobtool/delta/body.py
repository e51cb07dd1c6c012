"""Plans and encodes a patch's body: tensors as numbers, and everything between them as bytes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from threadpoolctl import ThreadpoolController

from blobtool.blob import Blob
from blobtool.delta.choice import choose
from blobtool.delta.encoder import Encoder, Stretch
from blobtool.delta.matching import match_tensors
from blobtool.delta.opaque import opaque_tasks
from blobtool.delta.tasks import Task, tensor_tasks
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
    matches: dict[int, int]
    """Positions in the old blob's tensors, by position in the new blob's."""
    tensor_bits: dict[int, float]
    """What each new tensor cost with its scales, where it was not left to copies."""


def encode_body(old: Blob | None, new: Blob, window: int) -> Body:
    base = old.data if old else b""
    searched = [*(_stretches(old, 0) if old else ()), *_stretches(new, len(base))]
    encoder = Encoder(base, new.data, window, searched)
    matches = match_tensors(old, new) if old else {}
    with np.errstate(all="ignore"), _BLAS.limit(limits=1):
        if new.in_place and not new.tensors:
            tasks = opaque_tasks(encoder, Span(0, len(new.data)), 0, -1, _stride(len(base)))
        else:
            tasks = _opened(encoder, with_transposes(encoder, new, tensor_tasks(old, new, matches)))
        bits = _encode_tasks(encoder, tasks, _single_scales(new))
    encoder.put_bytes(len(new.data))
    return Body(encoder.finish(), matches, bits)


def _opened(encoder: Encoder, tasks: list[Task]) -> list[Task]:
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


def _encode_tasks(
    encoder: Encoder, tasks: Iterable[Task], single_scales: dict[float, int]
) -> dict[int, float]:
    bits: dict[int, float] = defaultdict(float)
    for task in tasks:
        new, old = task.new, task.old
        if old and task.is_unchanged and encoder.can_read(old.offset, new.offset):
            continue
        encoder.put_bytes(new.offset)
        coding = task.coding or choose(encoder, task, single_scales)
        bits[task.owner] += encoder.put_tensor(coding) if coding else encoder.put_bytes(new.end)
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
