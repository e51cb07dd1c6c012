"""A tensor's elements as numbers, and back as bytes."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from blobtool.delta.grids import KINDS, ElementType, Reals, flat_grid
from blobtool.delta.steps import add_steps, steps_from
from blobtool.model import Tensor
from blobtool.runtimes.ports import Array


@dataclass(frozen=True)
class TensorValues:
    """Arrays in the tensor's shape, or that broadcast to it."""

    kind: ElementType
    stored: Array
    """As the codec sees them: unsigned integers moved down by half, and floats as bit patterns."""
    scale: Reals
    zero: Reals
    ranges: tuple[bytes, bytes] = b"", b""
    """The minima and maxima that some converters leave beside the scales."""

    @classmethod
    def read(cls, data: bytes, tensor: Tensor) -> Self | None:
        """None for a type, layout or quantization that is not understood."""
        if tensor.dtype not in KINDS or tensor.layout or min(tensor.shape, default=1) < 1:
            return None
        grid = flat_grid(data, tensor.data, tensor.dtype)
        if grid.count != math.prod(tensor.shape) or grid.end != tensor.data.end:
            return None
        scale, zero, ranges = np.ones(1), np.zeros(1), (b"", b"")
        if is_quantized(tensor) and (quantization := tensor.quantization):
            scale = np.array(quantization.scales(data))
            zero = np.array(quantization.zero_points(data), np.float64)
            ranges = bytes(quantization.min.of(data)), bytes(quantization.max.of(data))
            if tensor.dtype.startswith("u"):
                zero -= 1 << (grid.kind.bits - 1)
        axis = channel_axis(tensor)
        if zero.size != scale.size or not (np.isfinite(scale) & (scale > 0)).all():
            return None
        if scale.size > 1 and tensor.shape[axis : axis + 1] != (scale.size,):
            return None
        spread = [scale.size if at == axis else 1 for at in range(len(tensor.shape))]
        stored = grid.stored().reshape(tensor.shape)
        return cls(grid.kind, stored, scale.reshape(spread), zero.reshape(spread), ranges)

    def reals(self) -> Reals:
        if not self.kind.exponent_bits:
            return (self.stored - self.zero) * self.scale
        wide = self.stored.astype(np.int32) << 16 if self.kind == KINDS["bfloat16"] else self.stored
        return wide.view(f"f{wide.itemsize}").astype(np.float64)

    def nudged(self, signs: Array, share: float) -> Self:
        """Each element moved up or down by about this share of a usual one."""
        if self.kind.exponent_bits:
            step = next(steps_from(max(share * float(self.reals().std()), 2.0**-100)))
            moved = add_steps(self.stored.ravel(), signs.ravel(), step, self.kind)
        else:
            highest = 2 ** min(self.kind.bits - 1, 52) - 1
            step_count = math.ceil(share * float((self.stored - self.zero).std()))
            moved = (self.stored + signs * step_count).clip(-highest, highest)
        return replace(self, stored=moved.reshape(self.stored.shape).astype(self.stored.dtype))

    def zeroed(self) -> Self:
        return replace(
            self, stored=(np.zeros_like(self.stored) + self.zero).astype(self.stored.dtype)
        )


def is_quantized(tensor: Tensor) -> bool:
    has_scales = tensor.quantization is not None and tensor.quantization.scale.size > 0
    return has_scales and "int" in tensor.dtype


def channel_axis(tensor: Tensor) -> int:
    """Converters have given a vector the axis of its weights, so the axis is clamped."""
    axis = tensor.quantization.axis if tensor.quantization else 0
    return max(min(axis, len(tensor.shape) - 1), 0)


def to_bytes(stored: Array, dtype: str) -> bytes:
    kind = KINDS[dtype]
    if dtype.startswith("u"):
        stored = stored.astype(np.int16) + (1 << (kind.bits - 1))
    if kind.bits == 4:
        low, high = (stored.astype(np.int16) & 15).reshape(-1, 2).T
        stored = low | high << 4
    return stored.astype(kind.storage).tobytes()
