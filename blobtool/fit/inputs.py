"""The inputs that steer a fit: the user's samples, or noise that stands in for them."""

import math
from collections.abc import Sequence

import numpy as np

from blobtool.evaluation.samples import Samples
from blobtool.fit.network import Network, Tensors
from blobtool.runtimes.ports import Array

_WORK_BUDGET = 1 << 33
_FEWEST, _MOST = 16, 1024
_ENOUGH_SAMPLES = 32
"""Fewer samples than this are joined by noise, because they leave most of a model unvisited."""


def affordable_samples(network: Network) -> int:
    """As many as can be run in a few seconds."""
    return min(max(_WORK_BUDGET // network.work, _FEWEST), _MOST)


def steering_inputs(network: Network, samples: Samples | None) -> Tensors:
    """A sample that is repeated probes other outputs."""
    count, ports = affordable_samples(network), network.model.subgraphs[0].inputs
    if not samples:
        return dict(zip(ports, _noise_inputs(network, count), strict=True))
    real = [steps_of(x, count) for x in samples.inputs]
    if len(samples) * samples.steps < _ENOUGH_SAMPLES:
        real = [
            np.concatenate(pair) for pair in zip(real, _noise_inputs(network, count), strict=True)
        ]
    return dict(zip(ports, real, strict=True))


def steps_of(clips: Array, count: int) -> Array:
    """So many steps, taken from each clip in turn. The same steps for any tensor."""
    steps = np.random.default_rng(0).integers(clips.shape[1], size=count)
    return np.asarray(clips[np.arange(count) % len(clips), steps], np.float32)


def _noise_inputs(network: Network, count: int) -> list[Array]:
    random = np.random.default_rng(0)
    noise = [_noise(random, count, network.shape(port.index)) for port in network.model.inputs]
    centre, spread = _input_level(network, [x[:_FEWEST] for x in noise])
    return [centre + spread * x for x in noise]


def _noise(random: np.random.Generator, count: int, shape: tuple[int, ...]) -> Array:
    """Neighbours in a signal are alike. How much, along each axis, varies by sample."""
    x = random.standard_normal((count, *shape), np.float32)
    for axis in range(1, x.ndim):
        memory = 1 - 10 ** random.uniform(-1.7, -0.3, (count, *[1] * (x.ndim - 2)))
        lines, fresh = np.moveaxis(x, axis, 0), np.sqrt(1 - memory**2)
        for at in range(1, len(lines)):
            lines[at] = memory * lines[at - 1] + fresh * lines[at]
    return np.asarray(x * 2 ** random.uniform(-1, 1, (count, *[1] * len(shape))), np.float32)


def _input_level(network: Network, noise: Sequence[Array]) -> tuple[float, float]:
    """A file does not say whether its inputs are near 1 or near 255, but its first layer does.

    Training leaves that layer's sums near zero, with a spread of about one.
    """
    first = network.layers[0].index if network.layers else -1
    ports = dict(zip(network.model.subgraphs[0].inputs, noise, strict=True))
    if first not in network.forward(ports, first).sums:
        return 0, 1

    def sums(offset: float, gain: float) -> Array:
        y = network.forward({at: offset + gain * x for at, x in ports.items()}, first).sums[first]
        return y.reshape(-1, y.shape[-1])

    rest = sums(0, 0)
    slope, swing = (sums(1, 0) - rest).mean(0), (sums(0, 1) - rest).std(0)
    is_live = swing > 1e-3 * swing.max()
    if not is_live.any():
        return 0, 1
    slope, rest = slope[is_live] / swing[is_live], rest.mean(0)[is_live] / swing[is_live]
    centre = -float(slope @ rest / (slope @ slope + 0.01 * slope.size))
    spread = 1 / float(np.median(swing[is_live]))
    return (centre, spread) if math.isfinite(centre + spread) else (0, 1)
