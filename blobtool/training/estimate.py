"""Before any training: what each choice of layers would cost to ship, and to train."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from blobtool.model import Model, Tensor
from blobtool.model.needs import live_activations
from blobtool.training.layers import layers
from blobtool.training.weights import is_numeric, numbers

USUAL_CHANGE = 0.05
"""The length of a tensor's change over the length of the tensor, in a short fine-tune."""

_PATCH_OVERHEAD = 110
_SCALE_BYTES = 2.5
_NORMAL_WIDTH = math.sqrt(2 * math.pi * math.e)
"""A normal distribution has the entropy of a uniform one that is this many deviations wide."""
_SAMPLE = 1 << 16
_CHECKPOINT_OVERHEAD = 28


@dataclass(frozen=True)
class Estimate:
    choice: str
    parameters: int
    patch_bytes: int
    checkpoint_bytes: int
    """Of onert-micro, without moments."""
    sgd_memory: int
    adam_memory: int
    activation_bytes: int
    """The part of both that is for one sample. onert needs it for each sample of a batch."""


class Estimator:
    def __init__(self, model: Model, change: float = USUAL_CHANGE) -> None:
        self._model, self._graph, self._layers = model, model.subgraphs[0], layers(model)
        weights = {tensor for found in self._layers.values() for tensor in found}
        self._cost = {tensor: _patch_bytes(model, tensor, change) for tensor in weights}
        self._inference = live_activations(model)

    def usual_choices(self, most: int = 40) -> dict[str, range]:
        """The last layer that has weights, the last two, and so on. A deep model's are thinned."""
        count, starts = len(self._graph.operators), sorted(self._layers, reverse=True)
        kept = starts[:-1][: most // 2] + starts[most // 2 : -1 : 1 + 2 * len(starts) // most]
        return {f"last{count - s}": range(s, count) for s in kept} | {"all": range(count)}

    def estimate(
        self, name: str, chosen: Collection[int], ranks: Mapping[int, str] | None = None
    ) -> Estimate:
        shares = {
            tensor: _share((ranks or {}).get(index, "all"), position)
            for index in chosen
            for position, tensor in enumerate(self._layers.get(index, ()))
        }
        parameters = round(sum(math.prod(t.shape) * share for t, share in shares.items()))
        held = sum(4 * math.prod(tensor.shape) for tensor in shares)
        first = min((index for index in chosen if index in self._layers), default=None)
        activations = self._inference if first is None else self._activations(first)
        patch = sum(self._cost[tensor] * share for tensor, share in shares.items())
        # A copy of the weights in RAM, one sample's gradients, and their sum over the batch.
        sgd = held + 2 * 4 * parameters + activations
        return Estimate(
            choice=name,
            parameters=parameters,
            patch_bytes=round(_PATCH_OVERHEAD + patch) if parameters else 0,
            checkpoint_bytes=_CHECKPOINT_OVERHEAD + 4 * len(self._graph.tensors) + held,
            sgd_memory=sgd,
            adam_memory=sgd + 2 * 4 * parameters,
            activation_bytes=activations,
        )

    def _activations(self, first: int) -> int:
        """All from the first trained layer on are kept, and two errors are alive at a time."""
        passed = self._graph.operators[first:]
        used = {index for op in passed for index in op.inputs + op.outputs if index >= 0}
        kept = (self._graph.tensors[index] for index in used)
        errors = [sum(_float_size(self._graph.tensors[i]) for i in op.outputs) for op in passed]
        backward = max(map(sum, pairwise([0, *errors])))
        return max(self._inference, backward + sum(_float_size(t) for t in kept if not t.data.size))


def _float_size(tensor: Tensor) -> int:
    return 4 * math.prod(map(abs, tensor.shape))


def _share(rank: str, position: int) -> float:
    """How much of an operator's constant trains. The bias follows the weights, and trains whole."""
    return 1.0 if position else {"all": 1.0, "bias": 0.0}.get(rank, 0.5)


def _patch_bytes(model: Model, tensor: Tensor, change: float) -> float:
    """The entropy of a normally distributed change, counted in the steps that values can take."""
    if not is_numeric(tensor):
        return tensor.data.size
    stored = numbers(tensor, tensor.data.of(model.data))
    values = stored[:: (len(stored) // _SAMPLE) | 1]
    values = values[np.isfinite(values)]
    if not values.any():
        return tensor.data.size
    grid = tensor.quantization
    centre = np.mean(grid.zero_points(model.data)) if grid and grid.scale.size else 0.0
    deviation = change * math.sqrt(np.mean((values.astype(np.float64) - centre) ** 2))
    steps = np.ones(1)
    if values.dtype.kind == "f":
        moved = np.hypot(values.astype(np.float64), deviation)
        steps = np.maximum(moved * np.finfo(values.dtype).eps * 0.72, 1e-45)
    bits = np.log2(np.hypot(1, _NORMAL_WIDTH * deviation / steps)).mean()
    # A bias's scales follow from those of the weights.
    scales = grid.scale.size // 4 if grid and len(tensor.shape) > 1 else 0
    return float(min(bits / 8 * len(stored), tensor.data.size) + _SCALE_BYTES * scales)
