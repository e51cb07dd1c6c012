"""Tensors and their scale vectors as the codec sees them: rows of numbers at an offset."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from blobtool.layouts import TAGS
from blobtool.layouts.reorder import stored_axes
from blobtool.model import Span, Tensor

Reals = NDArray[np.float64]


class ElementType(NamedTuple):
    """An element type of the patch format."""

    code: int
    bits: int
    storage: str
    exponent_bits: int = 0


KINDS = {
    "int8": ElementType(0, 8, "i1"),
    "uint8": ElementType(1, 8, "u1"),
    "int4": ElementType(2, 4, "u1"),
    "uint4": ElementType(3, 4, "u1"),
    "int16": ElementType(4, 16, "<i2"),
    "int32": ElementType(5, 32, "<i4"),
    "int64": ElementType(6, 64, "<i8"),
    "float32": ElementType(7, 32, "<i4", 8),
    "float16": ElementType(8, 16, "<i2", 5),
    "bfloat16": ElementType(9, 16, "<i2", 8),
}
_STAND_INS = {"uint16": "int16", "uint32": "int32", "complex64": "float32"}


class Channels(NamedTuple):
    """An element's scale is number row × row_step + column ÷ inner mod block."""

    row_step: int = 0
    block: int = 1
    inner: int = 1


ONE_CHANNEL = Channels()


@dataclass(slots=True)
class Grid:
    data: bytes
    offset: int
    kind: ElementType
    rows: int
    width: int
    scales: Span | None = None
    """From the first row's scale on."""
    channels: Channels = ONE_CHANNEL
    zero: int = 0
    """The zero point, moved as unsigned elements are."""
    period: int = 0
    """Columns between the same input channel of two kernel positions."""

    @property
    def count(self) -> int:
        return self.rows * self.width

    @property
    def end(self) -> int:
        return self.end_of(self.rows)

    def end_of(self, rows: int) -> int:
        return self.offset + rows * self.width * self.kind.bits // 8

    def content(self) -> memoryview:
        return memoryview(self.data)[self.offset : self.end]

    def band(self, first: int, rows: int) -> "Grid":
        if (first, rows) == (0, self.rows):
            return self
        skipped = 4 * first * self.channels.row_step
        scales = self.scales and Span(self.scales.offset + skipped, self.scales.size - skipped)
        shape = self.kind, rows, self.width
        return Grid(
            self.data, self.end_of(first), *shape, scales, self.channels, self.zero, self.period
        )

    def has_content_of(self, other: "Grid") -> bool:
        """Comparing two memoryviews would go element by element."""
        content = other.content()
        return len(content) == self.end - self.offset and self.data.startswith(content, self.offset)

    def stored(self) -> NDArray[Any]:
        """Signed integers, with unsigned ones moved down by half. Floats are bit patterns."""
        values = np.frombuffer(self.content(), self.kind.storage)
        if self.kind.bits == 4:
            values = np.column_stack([values & 15, values >> 4]).view(np.int8)
            values = (values if self.kind.code & 1 else values ^ 8) - 8
        elif self.kind.storage == "u1":
            values = (values ^ 128).view(np.int8)
        return values.reshape(self.rows, self.width)

    def reals(self) -> Reals:
        """The elements' values. Infinities and NaNs count as zero."""
        values = self.stored()
        if not self.kind.exponent_bits:
            return values.astype(np.float64)
        if self.kind == KINDS["bfloat16"]:
            values = values.astype(np.int32) << 16
        floats = values.view(f"f{values.itemsize}")
        reals = floats.astype(np.float64)
        reals[~np.isfinite(floats)] = 0
        return reals

    def scale_values(self) -> Reals:
        """Each element's scale, in a shape that broadcasts to the grid's."""
        assert self.scales
        row_step, block, inner = self.channels
        rows = np.arange(self.rows if row_step else 1)[:, None] * row_step
        columns = np.arange(self.width if block > 1 else 1) // inner % block
        # A blocked layout pads its channels, with weights that are zero under any scale.
        scales = np.frombuffer(self.scales.of(self.data), "<f4").take(rows + columns, mode="clip")
        is_usable = np.isfinite(scales) & (np.abs(scales) > 1e-37)
        return np.where(is_usable, scales, 1).astype(np.float64)


def median(values: NDArray[Any]) -> float:
    """numpy's takes ten times as long on the short arrays that the planner asks about."""
    ordered = values.flatten()
    ordered.sort()
    return (float(ordered[(ordered.size - 1) // 2]) + float(ordered[ordered.size // 2])) / 2


def flat_grid(data: bytes, span: Span, dtype: str) -> Grid:
    kind = KINDS[dtype]
    return Grid(data, span.offset, kind, 1, span.size * 8 // kind.bits)


def tensor_grid(data: bytes, tensor: Tensor) -> Grid:
    """A type or layout that the codec does not know becomes one row of bytes."""
    dtype = _STAND_INS.get(tensor.dtype, tensor.dtype)
    grid = flat_grid(data, tensor.data, dtype if dtype in KINDS else "int8")
    if dtype == "int64" and not np.array_equal(grid.stored(), grid.stored().astype(np.int32)):
        return flat_grid(data, tensor.data, "int32")
    shape, axes = _arrangement(tensor)
    if dtype not in KINDS or math.prod(shape) != grid.count or min(shape, default=1) < 1:
        return grid
    return _with_scales(_in_rows(grid, shape, axes == (len(shape) - 1,)), tensor, shape, axes)


def _arrangement(tensor: Tensor) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The extents in memory order, and which of them count channels."""
    shape = tensor.shape
    if not tensor.layout:
        axis = tensor.quantization.axis if tensor.quantization else 0
        return shape, (min(max(axis, 0), len(shape) - 1),)
    if tensor.layout not in TAGS or len(shape) not in (2, 4):
        return (), ()
    extents = dict(zip("oi" if len(shape) == 2 else "ohwi", shape, strict=True))
    if len(shape) == 4 and shape[0] == 1:  # Depthwise: a group for each channel.
        extents |= {"g": shape[3], "i": 1}
    axes = [axis for axis in stored_axes(tensor.layout, extents) if axis[0] > 1]
    channels = tuple(index for index, (_, letter) in enumerate(axes) if letter in "go")
    return tuple(size for size, _ in axes), channels


def _in_rows(grid: Grid, shape: tuple[int, ...], are_channels_last: bool) -> Grid:
    """A row is one output channel's weights, or one kernel position's if channels come last."""
    if len(shape) < 2:
        return grid
    width = shape[-1] if shape[0] == 1 or are_channels_last else grid.count // shape[0]
    if width * grid.kind.bits % 8:
        return grid
    period = shape[-1] if width > shape[-1] else 0
    return replace(grid, rows=grid.count // width, width=width, period=period)


def _with_scales(grid: Grid, tensor: Tensor, shape: tuple[int, ...], axes: tuple[int, ...]) -> Grid:
    quantization = tensor.quantization
    if not quantization or not quantization.scale.size or grid.kind.exponent_bits:
        return grid
    count = quantization.scale.size // 4
    if count == 1:
        zero = quantization.zero_points(grid.data)[0]
        if tensor.dtype in ("uint8", "uint4"):
            zero -= 1 << (grid.kind.bits - 1)
        return replace(grid, scales=quantization.scale, zero=zero if abs(zero) < 2**15 else 0)
    stored = math.prod(shape[axis] for axis in axes)
    if not shape or not axes or count > stored or (count < stored and not tensor.layout):
        return grid
    block, inner = shape[axes[-1]], math.prod(shape[axes[-1] + 1 :])
    if axes == (0,) and len(shape) > 1:
        width, channels = inner, Channels(row_step=1)
    elif len(axes) == 2 and axes[0] == 0:
        width, channels = grid.count // shape[0], Channels(block, block, inner)
    elif len(axes) == 1:
        width, channels = inner * block, Channels(0, block, inner)
    else:
        return grid
    if width * grid.kind.bits % 8:
        return grid
    rows = grid.count // width
    return replace(grid, rows=rows, width=width, scales=quantization.scale, channels=channels)
