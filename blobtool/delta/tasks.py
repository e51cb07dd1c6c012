"""Lists the parts of a new blob that are worth coding as numbers, each with what may predict it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from blobtool.blob import Blob
from blobtool.delta.coding import Coding, Template
from blobtool.delta.grids import KINDS, Grid, flat_grid, tensor_grid
from blobtool.model import Tensor

_FEWEST_ELEMENTS = 4
"""Fewer elements than this do not repay an operation's settings."""
_MOST_ELEMENTS = 1 << 19
"""Elements in one operation, which bounds the planner's memory."""


@dataclass(slots=True)
class CodingTask:
    new: Grid
    old: Grid | None
    template: Template
    owner: int = -1
    """The tensor's position in the blob's list."""
    relatives: Sequence[Grid] = ()
    """Earlier vectors of the new blob that this one may be a multiple of."""
    old_relatives: Sequence[Grid] = ()
    """Other such vectors, which have not changed, where the base has them."""
    coding: Coding | None = None
    """Given where there is nothing left to choose."""

    @property
    def is_opaque(self) -> bool:
        """Bytes of unknown structure, whose start says little about the rest."""
        return self.template == Template.WEIGHTS and self.new.rows == 1

    @property
    def is_unchanged(self) -> bool:
        return self.old is not None and self.old.has_content_of(self.new)


def tensor_tasks(old: Blob | None, new: Blob, matches: dict[int, int]) -> list[CodingTask]:
    """In order of offset, without overlaps."""
    tasks: list[CodingTask] = []
    olds = {index: old.tensors[match] for index, match in matches.items()} if old else {}
    base = old.data if old else b""
    positions = {tensor.place: index for index, tensor in enumerate(new.tensors)}
    # Scales are multiples of their neighbours' in the graph, wherever those lie in the file.
    in_graph_order = [positions[tensor.place] for tensor in new.table]
    vectors = []
    for index in in_graph_order:
        tensor = new.tensors[index]
        grid = tensor_grid(new.data, tensor)
        before = tensor_grid(base, olds[index]) if index in olds else None
        vectors.append(_vectors(new.data, tensor, base, olds.get(index)))
        if new.in_place and _looks_like_scales(grid):
            vectors[-1].append(CodingTask(grid, before, Template.SCALES))
        else:
            template = Template.WEIGHTS if grid.rows > 1 else Template.BIASES
            tasks += split(CodingTask(grid, before, template, index))
    for rank, index in enumerate(in_graph_order):
        near = [task for others in vectors[max(rank - 2, 0) : rank + 3] for task in others]
        for task in vectors[rank]:
            tasks += split(_with_relatives(task, index, near))
    return list(_without_overlaps(sorted(tasks, key=lambda task: task.new.offset)))


def _looks_like_scales(grid: Grid) -> bool:
    """ExecuTorch keeps scales as plain constants, with nothing that ties them to their tensors."""
    return grid.kind == KINDS["float32"] and grid.rows == 1 and bool((grid.stored() > 0).all())


def _with_relatives(task: CodingTask, owner: int, near: list[CodingTask]) -> CodingTask:
    near = [other for other in near if other.new.width == task.new.width]
    earlier = [other.new for other in near if other.new.end <= task.new.offset]
    later = [other for other in near if other.new.offset > task.new.offset]
    unchanged = [other.old for other in later if other.old and other.is_unchanged]
    return CodingTask(task.new, task.old, task.template, owner, earlier, unchanged)


def _vectors(data: bytes, tensor: Tensor, base: bytes, old: Tensor | None) -> list[CodingTask]:
    pairs = zip(_vector_grids(data, tensor), _vector_grids(base, old), strict=True)
    return [CodingTask(grid, before, Template.SCALES) for grid, before in pairs if grid]


def _vector_grids(data: bytes, tensor: Tensor | None) -> list[Grid | None]:
    if not tensor or not (quantization := tensor.quantization):
        return [None] * 3
    spans = quantization.scale, quantization.min, quantization.max
    return [flat_grid(data, span, "float32") if span.size else None for span in spans]


def _without_overlaps(tasks: list[CodingTask]) -> Iterator[CodingTask]:
    end = 0
    for task in tasks:
        if task.new.offset >= end and task.new.count >= _FEWEST_ELEMENTS:
            end = task.new.end
            yield task


def room_behind(task: CodingTask, window: int) -> int:
    """How many elements before the present one can still be read, in the old tensor and the new."""
    new, old = task.new, task.old or task.new
    if not window:
        return new.count
    # The gap between the two changes evenly, so it is widest in the first row or the last.
    gap = max(0, *(new.end_of(row) - old.end_of(row) for row in (0, new.rows - 1)))
    return (window - gap) * 8 // new.kind.bits * new.width // max(old.width, new.width)


def split(task: CodingTask) -> Iterator[CodingTask]:
    """Cut into bands of rows, so that the old tensor has all of a band's rows or none."""
    new, old = task.new, task.old
    if old and (old.kind != new.kind or not old.count):
        old = None
    if new.width > _MOST_ELEMENTS or (old and old.width > 2 * _MOST_ELEMENTS):
        yield from _split_long_row(task, old)
        return
    if old and old.rows == new.rows and max(old.count, new.count) <= _MOST_ELEMENTS:
        yield task
        return
    shared = min(new.rows, old.rows) if old else 0
    most = _MOST_ELEMENTS // max(new.width, old.width if old else 0, 1) or 1
    for start, end in (0, shared), (shared, new.rows):
        for first in range(start, end, most):
            rows = min(most, end - first)
            before = old.band(first, rows) if old and first < shared else None
            yield replace(task, new=new.band(first, rows), old=before)


def _split_long_row(task: CodingTask, old: Grid | None) -> Iterator[CodingTask]:
    def piece(grid: Grid, first: int) -> Grid:
        offset = grid.offset + first * grid.kind.bits // 8
        return Grid(grid.data, offset, grid.kind, 1, min(_MOST_ELEMENTS, grid.count - first))

    for first in range(0, task.new.count, _MOST_ELEMENTS):
        before = piece(old, first) if old and first < old.count else None
        yield CodingTask(piece(task.new, first), before, task.template, task.owner)
