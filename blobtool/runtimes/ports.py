"""A model's inputs and outputs, and the conversion of samples to and from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blobtool.errors import BlobtoolError

Array = NDArray[Any]
Samples = Array | Sequence[Array]
"""One array whose first axis counts the samples, or one such array for each input."""


@dataclass(frozen=True)
class Port:
    shape: tuple[int, ...]
    dtype: str
    scale: float = 0.0
    zero_point: int = 0

    def numpy_type(self) -> np.dtype[Any]:
        if self.dtype.startswith(("float", "int", "uint", "bool")) and self.dtype in np.sctypeDict:
            return np.dtype(self.dtype)
        raise BlobtoolError(f"cannot feed a {self.dtype} input. Use a model with numeric inputs.")

    def fitted(self, samples: Array) -> Array:
        """Samples in this port's shape and type. Floats for a quantized port are quantized."""
        self._check(samples)
        dtype = self.numpy_type()
        if dtype.kind in "iu":
            samples = self._as_integers(samples, np.iinfo(dtype))
        return np.ascontiguousarray(samples, dtype).reshape(len(samples), *self.shape)

    def real(self, values: Array) -> Array:
        """The real numbers that this port's values stand for."""
        if not self.scale or values.dtype.kind not in "iu":
            return values
        return (values.astype(np.float32) - self.zero_point) * np.float32(self.scale)

    def _check(self, samples: Array) -> None:
        if samples.dtype.kind not in "biuf" or not np.isfinite(samples).all():
            raise BlobtoolError("the samples hold NaN, infinity or text. Give finite numbers.")
        if samples.ndim == 0 or len(samples) == 0:
            raise BlobtoolError("there are no samples. Give an array with one row for each.")
        found, wanted = samples.shape[1:], self.shape
        flat = len(_squeezed(found)) <= 1 or len(_squeezed(wanted)) <= 1
        if math.prod(found) != math.prod(wanted) or not (
            flat or _squeezed(found) == _squeezed(wanted)
        ):
            advice = "Check that the samples are this model's, and that the first axis counts them."
            if sorted(_squeezed(found)) == sorted(_squeezed(wanted)):
                advice = "Put the axes in the model's order, with numpy.transpose."
            raise BlobtoolError(
                f"each sample has shape {list(found)}, but the model's input is {list(wanted)}. "
                + advice
            )

    def _as_integers(self, samples: Array, limits: "np.iinfo[Any]") -> Array:
        if samples.dtype.kind == "f" and self.scale:
            steps = np.round(samples / np.float32(self.scale)) + self.zero_point
            return np.asarray(steps.clip(limits.min, limits.max))
        if samples.min() < limits.min or samples.max() > limits.max or (samples % 1).any():
            raise BlobtoolError(
                f"the samples do not fit the model's {self.dtype} input. "
                f"Give {self.dtype} values, or floats if the input is quantized."
            )
        return samples


def _squeezed(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]


def fit_samples(ports: Sequence[Port], samples: Samples) -> list[Array]:
    arrays = [samples] if isinstance(samples, np.ndarray) else list(samples)
    if len(arrays) != len(ports) or not ports:
        raise BlobtoolError(
            f"the model has {len(ports)} inputs, but there are samples for {len(arrays)}. "
            "Give one array for each input."
        )
    fitted = [port.fitted(np.asarray(array)) for port, array in zip(ports, arrays, strict=True)]
    if len({len(array) for array in fitted}) > 1:
        raise BlobtoolError("the inputs have different numbers of samples. Give each the same.")
    return fitted


def noise(port: Port, count: int, random: np.random.Generator) -> Array:
    dtype, shape = port.numpy_type(), (count, *port.shape)
    if dtype.kind == "f":
        return random.uniform(-1, 1, shape).astype(dtype)
    if dtype.kind in "iu" and dtype.itemsize <= 2:
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
    return random.integers(0, 2, shape).astype(dtype)  # Wide integers are indices or counts.
