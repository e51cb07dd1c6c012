"""Makes a tensor from an earlier one that has the same values in another order.

Some exporters keep both: ExecuTorch's Cortex-M backend leaves each convolution's weights beside
their channels-last copy. The patch format cannot transpose, but an operation whose rows are one
element wide reads every n-th element of its source. One such operation makes each innermost run
of the copy, and since they differ only in their address, each costs about a bit.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from blobtool.blob import Blob
from blobtool.delta.coding import LOWEST_LEVEL, Coding, Origin, Ratio, Template
from blobtool.delta.encoder import Encoder
from blobtool.delta.grids import Grid, flat_grid
from blobtool.delta.tasks import CodingTask
from blobtool.model import Tensor, dtype_bits

_SHORTEST_RUN = 8
_INTEGERS = {8: "int8", 16: "int16", 32: "int32"}
"""Elements are copied as integers of their size, whatever they are."""


def with_transposes(encoder: Encoder, new: Blob, tasks: list[CodingTask]) -> list[CodingTask]:
    """The tasks, with those of each transposed copy replaced by ones that gather it."""
    sources = _possible_sources(new.tensors)
    result: list[CodingTask] = []
    for (owner, is_data), group in groupby(tasks, lambda task: _part_of(task, new)):
        own, tensor = list(group), new.tensors[owner]
        gathered: list[CodingTask] = []
        if (
            is_data
            and owner in sources
            and _changed_bytes(own) * tensor.shape[-1] > tensor.data.size // 4
        ):
            gathered = list(_gathers(encoder, sources[owner], tensor, owner))
        result += gathered or own
    return result


def _part_of(task: CodingTask, new: Blob) -> tuple[int, bool]:
    """The task's tensor, and whether the task covers its data as opposed to its scales."""
    data = new.tensors[task.owner].data
    return task.owner, data.offset <= task.new.offset < data.end


def _possible_sources(tensors: tuple[Tensor, ...]) -> dict[int, Tensor]:
    """For each tensor, the last one before it that has the same dimensions in another order."""
    latest: dict[tuple[object, ...], Tensor] = {}
    sources = {}
    for index, tensor in enumerate(tensors):
        is_plain = tensor.data.size == tensor.dense_size and dtype_bits(tensor.dtype) in _INTEGERS
        if is_plain and len(tensor.shape) > 1 and min(tensor.shape) > 0:
            key = tensor.dtype, *sorted(tensor.shape)
            source, latest[key] = latest.get(key), tensor
            if source and source.shape != tensor.shape and source.data.end <= tensor.data.offset:
                sources[index] = source
    return sources


def _changed_bytes(tasks: list[CodingTask]) -> int:
    def changed(new: Grid, old: Grid | None) -> int:
        after = np.frombuffer(new.content(), np.uint8)
        before = np.frombuffer(old.content(), np.uint8) if old else after[:0]
        return int(np.count_nonzero(after != before)) if after.size == before.size else after.size

    return sum(changed(task.new, task.old) for task in tasks)


def _gathers(encoder: Encoder, source: Tensor, tensor: Tensor, owner: int) -> Iterator[CodingTask]:
    """Nothing, unless the tensor is its source with one dimension moved to the end."""
    dtype, run = _INTEGERS[dtype_bits(tensor.dtype)], tensor.shape[-1]
    before, after = (flat_grid(encoder.result, each.data, dtype) for each in (source, tensor))
    stride = _stride(before, after, tensor.shape)
    if run < _SHORTEST_RUN or not stride or not encoder.can_read(before.offset, after.end):
        return
    size = after.kind.bits // 8
    settings = encoder.template(Template.PRODUCTS)._replace(
        width=1, rows=run, base_width=stride - 1, type=after.kind.code, origin=Origin.RESULT,
        ratio=Ratio.NONE, level=LOWEST_LEVEL, shape=0, same=0, column_prior=0,
    )  # fmt: skip
    for number in range(after.count // run):
        block, column = divmod(number, stride)
        address = before.offset + (block * run * stride + column) * size
        made = replace(after, offset=after.offset + number * run * size, rows=run, width=1)
        coding = Coding(Template.PRODUCTS, settings._replace(address=address))
        yield CodingTask(made, None, Template.PRODUCTS, owner, coding=coding)


def _stride(before: Grid, after: Grid, shape: tuple[int, ...]) -> int:
    """How far apart in the source the neighbours of an innermost run are. 0 if they are not."""
    old, new, run = before.stored().ravel(), after.stored().ravel(), shape[-1]
    for first in range(len(shape) - 1):
        stride = math.prod(shape[first:-1])
        if stride > 1 and np.array_equal(old.reshape(-1, run, stride).swapaxes(1, 2).ravel(), new):
            return stride
    return 0
