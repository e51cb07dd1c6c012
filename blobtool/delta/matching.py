"""Finds each new tensor's earlier self. Converters rename and reorder, so content counts most."""

import functools
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from blobtool.blob import Blob
from blobtool.delta.grids import Grid, Reals, tensor_grid
from blobtool.model import Tensor

_SAMPLE = 256
_NEIGHBOURS = 32
"""Tensors of one shape that are compared on each side of the one in the same position."""
_ALIKE, _SAME = 0.5, 2.0


class _TensorIndex:
    def __init__(self, blob: Blob) -> None:
        self.tensors: Sequence[Tensor] = blob.tensors
        self.data, self._grids = blob.data, dict[int, Grid]()
        self.by_shape = _groups([(t.dtype, t.shape, t.layout, t.data.size) for t in self.tensors])
        self.by_rank = _groups([(t.dtype, len(t.shape), t.layout) for t in self.tensors])

    def grid(self, index: int) -> Grid:
        if index not in self._grids:
            self._grids[index] = tensor_grid(self.data, self.tensors[index])
        return self._grids[index]


def match_tensors(old: Blob, new: Blob) -> dict[int, int]:
    """Positions in `old.tensors`, by position in `new.tensors`. A new tensor may have none."""
    olds, news = _TensorIndex(old), _TensorIndex(new)
    matches: dict[int, int] = {}
    likeness: dict[int, float] = {}
    for key, group in news.by_shape.items():
        if key in olds.by_shape:
            for index, match, score in _match_group(olds, olds.by_shape[key], news, group):
                matches[index], likeness[index] = match, score
    taken = {matches[index] for index, score in likeness.items() if score >= _ALIKE}
    for key, group in news.by_rank.items():
        free = [index for index in olds.by_rank.get(key, ()) if index not in taken]
        lost = [index for index in group if likeness.get(index, 0) < _ALIKE]
        for rank, index in enumerate(lost):
            others = _around(free, rank * len(free) // len(lost), 3)
            scores = [_overlap_likeness(olds.grid(i), news.grid(index)) for i in others]
            if scores and (max(scores) >= _ALIKE or index not in matches):
                matches[index] = others[int(np.argmax(scores))]
    return matches


def _groups(keys: Sequence[Hashable]) -> dict[Hashable, list[int]]:
    groups = defaultdict(list)
    for index, key in enumerate(keys):
        groups[key].append(index)
    return groups


def _around(items: list[int], middle: int, reach: int) -> list[int]:
    return items[max(middle - reach, 0) : middle + reach + 1]


def _match_group(
    olds: _TensorIndex, candidates: list[int], news: _TensorIndex, group: list[int]
) -> list[tuple[int, int, float]]:
    """Among tensors of one shape, the position decides unless the content speaks clearly."""

    @functools.cache
    def described(position: int) -> tuple[Reals, int]:
        grid = olds.grid(candidates[position])
        return _sample(grid), hash(grid.content())

    found = []
    for rank, index in enumerate(group):
        position = min(rank, len(candidates) - 1)
        stored = news.tensors[index].data.of(news.data)
        if olds.data.startswith(stored, olds.tensors[candidates[position]].data.offset):
            found.append((index, candidates[position], _SAME))
            continue
        first = max(position - _NEIGHBOURS, 0)
        others = range(first, min(first + 2 * _NEIGHBOURS + 1, len(candidates)))
        grid = news.grid(index)
        sample, content = _sample(grid), hash(grid.content())
        scores = [_SAME if h == content else float(s @ sample) for s, h in map(described, others)]
        favoured = list(scores)
        favoured[position - first] += 0.02 if max(scores) > 0.9 else 0.4
        best = favoured.index(max(favoured))
        found.append((index, candidates[first + best], scores[best]))
    return found


def _sample(grid: Grid) -> Reals:
    """Of one length for all, since tensors of one shape may be cut into different grids."""
    values = _top_left_values(grid, grid.rows, grid.width, 16 * _SAMPLE)
    spread, sample = values[:: -(-len(values) // _SAMPLE) or 1], np.zeros(_SAMPLE)
    sample[: len(spread)] = _unit_vector(spread)
    return sample


def _top_left_values(grid: Grid, rows: int, width: int, most: int) -> Reals:
    width = min(width, most)
    if grid.rows == 1:
        grid = Grid(grid.data, grid.offset, grid.kind, 1, min(grid.width, width + width % 2))
    return grid.band(0, min(rows, max(most // grid.width, 1))).reals()[:, :width].ravel()


def _unit_vector(values: Reals) -> Reals:
    """Scaled to length one, after taming outliers such as saturated biases."""
    values = np.sign(values) * np.sqrt(np.abs(values))
    return values / (np.sqrt(values @ values) or 1)


def _overlap_likeness(old: Grid, new: Grid) -> float:
    rows = min(old.rows, new.rows, max(4 * _SAMPLE // max(old.width, new.width, 1), 1))
    width = min(old.width, new.width, 4 * _SAMPLE)
    before, after = (_top_left_values(grid, rows, width, 4 * _SAMPLE) for grid in (old, new))
    return float(_unit_vector(before) @ _unit_vector(after))
