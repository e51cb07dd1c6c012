"""Common operators in floating point, each with its gradient.

Every array has one more leading axis than its tensor: the samples, or 1 for a constant.
A kernel returns its output, and a function from the output's gradient to each input's.
Gradients of constants are kept apart by sample.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from blobtool.evaluation.tasks import KEEP_VALUES
from blobtool.model import Operator
from blobtool.runtimes.ports import Array

Backward = Callable[[Array], Sequence[Array]]
Result = tuple[Array, Backward]
Kernel = Callable[[Operator, Sequence[Array], tuple[int, ...]], Result]

_FUSED = {0: None, 1: "RELU", 2: "RELU_N1_TO_1", 3: "RELU6", 4: "TANH"}
_FUSED_SLOT = {"CONV_2D": 3, "DEPTHWISE_CONV_2D": 4, "AVERAGE_POOL_2D": 5, "MAX_POOL_2D": 5}
_FUSED_SLOT |= {"FULLY_CONNECTED": 0, "ADD": 0, "SUB": 0, "MUL": 0, "CONCATENATION": 1}
_CLAMPS = {"RELU": (0, np.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}


def option(operator: Operator, slot: int, kind: str = "i", default: float = 0) -> Any:
    return operator.options.scalar(slot, kind, default) if operator.options else default


def fused_activation(operator: Operator) -> str | None:
    slot = _FUSED_SLOT.get(operator.name)
    return None if slot is None else _FUSED[option(operator, slot, "b")]


def activate(name: str, x: Array, leak: float = 0) -> tuple[Array, Array]:
    """The values and the slopes."""
    if name in _CLAMPS:
        y = np.clip(x, *_CLAMPS[name])
        return y, y == x
    if name == "LEAKY_RELU":
        slope = np.where(x > 0, np.float32(1), np.float32(leak))
        return x * slope, slope
    if name == "HARD_SWISH":
        gate = np.clip(x / 6 + 0.5, 0, 1)
        return x * gate, gate + x / 6 * (np.abs(x) < 3)
    y = np.tanh(x if name == "TANH" else x / 2)
    return (y, 1 - y * y) if name == "TANH" else ((y + 1) / 2, (1 - y * y) / 4)


def _activation(operator: Operator, inputs: Sequence[Array], shape: tuple[int, ...]) -> Result:
    leak = option(operator, 0, "f") if operator.name == "LEAKY_RELU" else 0
    y, slope = activate(operator.name, inputs[0], leak)
    return y, lambda g: [g * slope]


def _softmax(operator: Operator, inputs: Sequence[Array], shape: tuple[int, ...]) -> Result:
    beta = option(operator, 0, "f", 1)
    y = np.exp(beta * (inputs[0] - inputs[0].max(-1, keepdims=True)))
    y /= y.sum(-1, keepdims=True)
    return y, lambda g: [beta * y * (g - (g * y).sum(-1, keepdims=True))]


def _reshape(operator: Operator, inputs: Sequence[Array], shape: tuple[int, ...]) -> Result:
    x = inputs[0]
    return x.reshape(len(x), *shape), lambda g: [g.reshape(len(g), *x.shape[1:])]


def _transpose(operator: Operator, inputs: Sequence[Array], shape: tuple[int, ...]) -> Result:
    order = [0, *_axes(inputs[1], inputs[0])]
    return inputs[0].transpose(order), lambda g: [g.transpose(np.argsort(order))]


def _axes(listed: Array, x: Array) -> tuple[int, ...]:
    return tuple(int(axis) % (x.ndim - 1) + 1 for axis in listed.ravel())


def _mean(operator: Operator, inputs: Sequence[Array], shape: tuple[int, ...]) -> Result:
    x = inputs[0]
    y = x.mean(_axes(inputs[1], x), keepdims=True)
    share = y.size / x.size
    return y, lambda g: [np.broadcast_to(g.reshape(y.shape) * share, x.shape)]


def _pad(operator: Operator, inputs: Sequence[Array], shape: tuple[int, ...]) -> Result:
    x, margins = inputs[0], [(0, 0), *inputs[1][0].astype(int).tolist()]
    inner = tuple(slice(low, low + size) for (low, _), size in zip(margins, x.shape, strict=True))
    return np.pad(x, margins), lambda g: [g[inner]]


def _concatenation(operator: Operator, inputs: Sequence[Array], shape: tuple[int, ...]) -> Result:
    axis, count = option(operator, 0) % len(shape) + 1, max(map(len, inputs))
    parts = [np.broadcast_to(x, (count, *x.shape[1:])) for x in inputs]
    ends = np.cumsum([x.shape[axis] for x in inputs])
    return np.concatenate(parts, axis), lambda g: np.split(g, ends[:-1], axis)


def _arithmetic(operator: Operator, inputs: Sequence[Array], shape: tuple[int, ...]) -> Result:
    a, b = (x.reshape(len(x), *[1] * (len(shape) + 1 - x.ndim), *x.shape[1:]) for x in inputs)
    sign = -1 if operator.name == "SUB" else 1

    def gathered(g: Array, spread: Array, x: Array) -> Array:
        axes = tuple(axis for axis in range(1, g.ndim) if spread.shape[axis] < g.shape[axis])
        return (g.sum(axes) if axes else g).reshape(len(g), *x.shape[1:])

    def backward(g: Array) -> Sequence[Array]:
        of_a, of_b = (g * b, g * a) if operator.name == "MUL" else (g, sign * g)
        return gathered(of_a, a, inputs[0]), gathered(of_b, b, inputs[1])

    return a * b if operator.name == "MUL" else a + sign * b, backward


class _Windows:
    """The views of an image that each position of a kernel sees."""

    def __init__(
        self, operator: Operator, x: Array, kernel: Sequence[int], shape: tuple[int, ...]
    ) -> None:
        slot = {"CONV_2D": 4, "DEPTHWISE_CONV_2D": 5}.get(operator.name)
        gaps = [option(operator, slot + axis, default=1) if slot else 1 for axis in (1, 0)]
        self._margins, slices = [(0, 0)] * 2, []
        for axis, stride in enumerate([option(operator, 2), option(operator, 1)]):
            reach = (shape[axis + 1] - 1) * stride + 1
            extra = max(reach + (kernel[axis] - 1) * gaps[axis] - x.shape[axis + 2], 0)
            self._margins.append((extra // 2, extra - extra // 2))
            starts = range(0, kernel[axis] * gaps[axis], gaps[axis])
            slices.append([slice(start, start + reach, stride) for start in starts])
        self._taps = [(rows, columns) for rows in slices[0] for columns in slices[1]]
        self._shape = x.shape

    def of(self, x: Array, fill: float = 0) -> list[Array]:
        padded = np.pad(x, [*self._margins, (0, 0)], constant_values=fill)
        return [padded[:, :, rows, columns] for rows, columns in self._taps]

    def scatter(self, of_tap: Callable[[int], Array]) -> Array:
        (top, bottom), (left, right) = self._margins[2:]
        count, batch, height, width, depth = self._shape
        total = np.zeros((count, batch, top + height + bottom, left + width + right, depth), "f4")
        for tap, (rows, columns) in enumerate(self._taps):
            total[:, :, rows, columns] += of_tap(tap)
        return total[:, :, top : top + height, left : left + width]


def _product(x: Array, inputs: Sequence[Array]) -> Result:
    """Each row of x times the weights, plus the bias if there is one."""
    weights = inputs[1].reshape(inputs[1].shape[1], -1)
    rows = x.reshape(-1, weights.shape[1])

    def backward(g: Array) -> Sequence[Array]:
        g = g.reshape(len(x), -1, len(weights))
        of_weights = g.transpose(0, 2, 1) @ rows.reshape(len(x), -1, weights.shape[1])
        of_x = (g.reshape(-1, len(weights)) @ weights).reshape(x.shape)
        return of_x, of_weights.reshape(len(x), *inputs[1].shape[1:]), g.sum(1)

    return rows @ weights.T + sum(inputs[2:]), backward


def _fully_connected(operator: Operator, inputs: Sequence[Array], shape: tuple[int, ...]) -> Result:
    return _product(inputs[0], inputs)


def _convolution(operator: Operator, inputs: Sequence[Array], shape: tuple[int, ...]) -> Result:
    if inputs[0].shape[-1] != inputs[1].shape[-1]:
        raise ValueError("a grouped convolution")
    windows = _Windows(operator, inputs[0], inputs[1].shape[2:4], shape)
    y, of_product = _product(np.stack(windows.of(inputs[0]), axis=4), inputs)

    def backward(g: Array) -> Sequence[Array]:
        of_patches, *others = of_product(g)
        return windows.scatter(lambda tap: of_patches[..., tap, :]), *others

    return y, backward


def _depthwise(operator: Operator, inputs: Sequence[Array], shape: tuple[int, ...]) -> Result:
    depth = inputs[0].shape[-1]
    x, weights = inputs[0].repeat(shape[-1] // depth, -1), inputs[1].reshape(-1, shape[-1])
    windows = _Windows(operator, x, inputs[1].shape[2:4], shape)
    views = windows.of(x)

    def backward(g: Array) -> Sequence[Array]:
        of_x = windows.scatter(lambda tap: g * weights[tap])
        of_weights = np.stack([np.einsum("nbhwc,nbhwc->nc", g, view) for view in views], 1)
        return (
            of_x if depth == shape[-1] else of_x.reshape(*x.shape[:-1], depth, -1).sum(-1),
            of_weights.reshape(len(g), *inputs[1].shape[1:]),
            g.sum((1, 2, 3)),
        )

    y = sum(view * tap for view, tap in zip(views, weights, strict=True)) + sum(inputs[2:])
    return np.asarray(y), backward


def _pool(operator: Operator, inputs: Sequence[Array], shape: tuple[int, ...]) -> Result:
    x = inputs[0]
    windows = _Windows(operator, x, [option(operator, 4), option(operator, 3)], shape)
    if operator.name == "MAX_POOL_2D":
        views = np.stack(windows.of(x, -np.inf))
        best = views.argmax(0)
        return views.max(0), lambda g: [windows.scatter(lambda tap: g * (best == tap))]
    counts = np.sum(windows.of(np.ones_like(x[:1, ..., :1])), 0)
    return sum(windows.of(x)) / counts, lambda g: [windows.scatter(lambda _: g / counts)]


KERNELS: dict[str, Kernel] = {
    "CONV_2D": _convolution,
    "DEPTHWISE_CONV_2D": _depthwise,
    "FULLY_CONNECTED": _fully_connected,
    "AVERAGE_POOL_2D": _pool,
    "MAX_POOL_2D": _pool,
    "MEAN": _mean,
    "PAD": _pad,
    "CONCATENATION": _concatenation,
    "TRANSPOSE": _transpose,
    "SOFTMAX": _softmax,
    **dict.fromkeys(("ADD", "SUB", "MUL"), _arithmetic),
    **dict.fromkeys((*_CLAMPS, "LEAKY_RELU", "HARD_SWISH", "LOGISTIC", "TANH"), _activation),
    **dict.fromkeys(KEEP_VALUES, _reshape),
}
