"""Moves the elements of a weight tensor from one layout into another."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blobtool.errors import BlobtoolError
from blobtool.layouts.tags import parse_tag
from blobtool.model.flatbuffer import Bytes

Extents = Mapping[str, int]
"""The sizes of g, o, i, h and w, with o and i counted per group. One that is left out is 1."""

_LETTERS = "goihw"


def reorder(data: Bytes, extents: Extents, element_size: int, source: str, target: str) -> bytes:
    """Blocks are padded with zeros. A tag without g holds the groups as further outputs."""
    before, after = _Arrangement(source, extents), _Arrangement(target, extents)
    if len(data) != math.prod(before.stored_shape) * element_size:
        raise BlobtoolError(f"{len(data):,} bytes are not such a tensor in the layout {source}.")
    elements = np.frombuffer(data, np.dtype((np.void, element_size)))
    return after.stored(before.logical(elements)).tobytes()


def stored_axes(tag: str, extents: Extents) -> list[tuple[int, str]]:
    """The size and dimension of each axis in memory, slowest first."""
    outer, blocks = parse_tag(tag)
    sizes = _sizes(tag, extents)
    unit = {d: math.prod(size for size, own in blocks if own == d) for d in _LETTERS}
    outer += "".join(letter for letter in _LETTERS if letter not in outer)
    return [*((-(-sizes[d] // unit[d]), d) for d in outer), *blocks]


def _sizes(tag: str, extents: Extents) -> dict[str, int]:
    sizes = {letter: extents.get(letter, 1) for letter in _LETTERS}
    return sizes if "g" in parse_tag(tag).outer else sizes | {"g": 1, "o": sizes["g"] * sizes["o"]}


class _Arrangement:
    """A layout is a transposition of the tensor, once each dimension is split into its blocks."""

    def __init__(self, tag: str, extents: Extents) -> None:
        axes = stored_axes(tag, extents)
        self.stored_shape = [size for size, _ in axes]
        self._by_dimension = sorted(range(len(axes)), key=lambda a: _LETTERS.index(axes[a][1]))
        self._shape = list(_sizes(tag, extents).values())
        self._padded = [math.prod(size for size, own in axes if own == d) for d in _LETTERS]
        self._used = tuple(slice(size) for size in self._shape)

    def logical(self, stored: NDArray[Any]) -> NDArray[Any]:
        split = stored.reshape(self.stored_shape).transpose(self._by_dimension)
        return split.reshape(self._padded)[self._used]

    def stored(self, logical: NDArray[Any]) -> NDArray[Any]:
        padded = np.zeros(self._padded, logical.dtype)
        padded[self._used] = logical.reshape(self._shape)
        split = padded.reshape([self.stored_shape[axis] for axis in self._by_dimension])
        return split.transpose(np.argsort(self._by_dimension))
