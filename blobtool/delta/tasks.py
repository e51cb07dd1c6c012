"""Lists the parts of a new blob that are worth coding as numbers, each with what may predict it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from blobtool.blob import Blob
from blobtool.delta.coding import Template
from blobtool.delta.grids import Grid, flat_grid, tensor_grid
from blobtool.model import Span, Tensor

_FEWEST = 4
"""Fewer elements than this do not repay an operation's settings."""
_BAND = 1 << 19
"""Elements in one operation, which bounds the planner's memory."""


@dataclass(frozen=True)
class Task:
    new: Grid
    old: Grid | None
    template: Template
    owner: int = -1
    """The tensor's position in the blob's list."""
    relatives: Sequence[Grid] = ()
    """Vectors of the new blob that this one may be a multiple of."""


def tensor_tasks(old: Blob | None, new: Blob, matches: dict[int, int]) -> list[Task]:
    """In order of offset, without overlaps."""
    tasks: list[Task] = []
    vectors = [_vectors(new, tensor) for tensor in new.tensors]
    for index, tensor in enumerate(new.tensors):
        grid, before = tensor_grid(new.data, tensor), None
        earlier: dict[str, Grid] = {}
        if old and index in matches:
            match = old.tensors[matches[index]]
            before, earlier = tensor_grid(old.data, match), _vectors(old, match)
        template = Template.WEIGHTS if grid.rows > 1 else Template.BIASES
        tasks += split(Task(grid, before, template, index))
        near = [v for others in vectors[max(index - 2, 0) : index + 3] for v in others.values()]
        for role, vector in vectors[index].items():
            relatives = [v for v in near if v.width == vector.width and v.end <= vector.offset]
            tasks += split(Task(vector, earlier.get(role), Template.SCALES, index, relatives))
    return list(_apart(sorted(tasks, key=lambda task: task.new.offset)))


def _vectors(blob: Blob, tensor: Tensor) -> dict[str, Grid]:
    spans: dict[str, Span] = {}
    if quantization := tensor.quantization:
        spans = {"scale": quantization.scale, "min": quantization.min, "max": quantization.max}
    return {
        role: flat_grid(blob.data, span, "float32") for role, span in spans.items() if span.size
    }


def _apart(tasks: list[Task]) -> Iterator[Task]:
    end = 0
    for task in tasks:
        if task.new.offset >= end and task.new.count >= _FEWEST:
            end = task.new.end
            yield task


def split(task: Task) -> Iterator[Task]:
    """Cut into bands of rows, so that the old tensor has all of a band's rows or none."""
    new, old = task.new, task.old
    if old and (old.kind != new.kind or not old.count):
        old = None
    if new.width > _BAND or (old and old.width > 2 * _BAND):
        yield from _split_long_row(task, old)
        return
    shared = min(new.rows, old.rows) if old else 0
    most = _BAND // max(new.width, old.width if old else 0, 1) or 1
    for start, end in (0, shared), (shared, new.rows):
        for first in range(start, end, most):
            rows = min(most, end - first)
            before = old.band(first, rows) if old and first < shared else None
            yield replace(task, new=new.band(first, rows), old=before)


def _split_long_row(task: Task, old: Grid | None) -> Iterator[Task]:
    def piece(grid: Grid, first: int) -> Grid:
        offset = grid.offset + first * grid.kind.bits // 8
        return Grid(grid.data, offset, grid.kind, 1, min(_BAND, grid.count - first))

    for first in range(0, task.new.count, _BAND):
        before = piece(old, first) if old and first < old.count else None
        yield Task(piece(task.new, first), before, task.template, task.owner)
