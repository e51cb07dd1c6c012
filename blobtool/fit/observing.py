"""Asks a real runtime for what the numpy network cannot compute.

Behind an operator that the network lacks, such as an LSTM or a streaming model's state, it has no
inputs for the layers. So a copy of the model, with those tensors as its outputs, runs on the
samples. Before such an operator it has no gradients that say how much each layer matters. So
each layer's weights are nudged in turn, and the runtime shows how far the answers move.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from blobtool.blob import Blob, derive
from blobtool.evaluation.samples import Samples
from blobtool.fit.curvature import Curvature, affordable, measured
from blobtool.fit.inputs import affordable_samples, steps_of
from blobtool.fit.network import Network
from blobtool.fit.parts import RoundingUnit
from blobtool.fit.priors import guessed
from blobtool.fit.values import to_bytes
from blobtool.model import Table
from blobtool.runtimes import Runner
from blobtool.runtimes.ports import Array

_INPUT, _OUTPUT = 0, 1
_MULTIPLIED: dict[str, dict[int, tuple[int, ...]]] = {
    "UNIDIRECTIONAL_SEQUENCE_LSTM": {_INPUT: (1, 2, 3, 4), _OUTPUT: (5, 6, 7, 8)},
    "UNIDIRECTIONAL_SEQUENCE_RNN": {_INPUT: (1,), _OUTPUT: (2,)},
    "RNN": {_INPUT: (1,), _OUTPUT: (2,)},
    "SVDF": {_INPUT: (1,)},
}
"""For recurrent operators: which of their matrices multiply their input, and their last output."""
_MOST_STEPS, _FEWEST_CLIPS = 4096, 8
_NUDGE, _NUDGES = 0.15, 4
"""The size of a nudge, which must stand out from the activations' rounding, and their number."""
_SUBGRAPHS, _SUBGRAPH_OUTPUTS = 2, 2


def observed(
    network: Network, blob: Blob, units: Sequence[RoundingUnit], samples: Samples, runner: Runner
) -> list[Curvature]:
    """A curvature for every unit. Raises RuntimeFailed."""
    count = affordable_samples(network)
    samples = samples[: max(min(count, _MOST_STEPS // samples.steps), _FEWEST_CLIPS)]
    multiplied = dict(_recurrent_inputs(network))
    wanted = sorted({*network.missing, *multiplied.values()})
    outputs = samples.run(runner, with_outputs(blob.data, wanted)) if wanted else []
    recorded = dict(zip(wanted, outputs, strict=True))
    recorded |= zip(network.model.subgraphs[0].inputs, samples.inputs, strict=True)
    given = {
        index: steps_of(clips, count).reshape(count, *network.shape(index))
        for index, clips in recorded.items()
    }
    found = measured(network, units, given)
    nudger = _Nudger(network, blob, samples[: max(len(samples) // 4, _FEWEST_CLIPS)], runner)
    results = []
    for unit, seen, guess, is_full in zip(
        units, found, guessed(units), affordable(units), strict=True
    ):
        source = multiplied.get(unit.weights.tensor.place)
        if is_full and source is not None and given[source].shape[-1] == unit.weights.width:
            x = given[source].reshape(-1, unit.weights.width).astype(np.float64)
            seen = Curvature(guess.rows, x.T @ x / len(x))
        results.append(nudger.calibrated(unit, seen or guess))
    return results


def with_outputs(model: bytes, tensors: Iterable[int]) -> bytes:
    """The main graph's list of outputs is replaced by one at the end of the file."""
    root, listed = Table.root(model), list(tensors)
    graph = root.reader.table(root.reader.follow(root.vector(_SUBGRAPHS, 4).offset))
    field, data = graph.field(_SUBGRAPH_OUTPUTS), bytearray(model + bytes(-len(model) % 4))
    struct.pack_into("<I", data, field, len(data) - field)
    return bytes(data) + struct.pack(f"<{1 + len(listed)}i", len(listed), *listed)


def _recurrent_inputs(network: Network) -> Iterator[tuple[tuple[int, int], int]]:
    """A matrix's place, and the tensor that it multiplies."""
    for operator in network.skipped:
        for side, positions in _MULTIPLIED.get(operator.name, {}).items():
            source = (operator.inputs, operator.outputs)[side][0]
            yield from (((0, operator.inputs[at]), source) for at in positions)


class _Nudger:
    def __init__(self, network: Network, blob: Blob, samples: Samples, runner: Runner) -> None:
        self._scores, self._blob, self._runner = network.scores, blob, runner
        self._batches = [samples[at::_NUDGES] for at in range(min(_NUDGES, len(samples)))]
        self._before = [self._answers(blob, batch) for batch in self._batches]
        self._random = np.random.default_rng(0)

    def calibrated(self, unit: RoundingUnit, curvature: Curvature) -> Curvature:
        """Scaled so that it predicts what nudges of this unit's weights really do."""
        part, real, predicted = unit.weights, 0.0, 0.0
        if all(each.is_same for each in unit.parts):
            return curvature
        for batch, before in zip(self._batches, self._before, strict=True):
            nudged = part.new.nudged(self._random.choice([-1, 1], part.tensor.shape), _NUDGE)
            blob = derive(self._blob, {part.tensor: to_bytes(nudged.stored, part.tensor.dtype)})
            moved = self._answers(blob, batch) - before
            real += float(np.nan_to_num(np.square(moved).sum(1).mean(), posinf=0))
            errors = part.matrix(nudged.reals() - part.new.reals())
            predicted += curvature.error(np.pad(errors, ((0, 0), (0, len(unit.parts) - 1))))
        return curvature.times(real / predicted if predicted > 0 else 0)

    def _answers(self, blob: Blob, samples: Samples) -> Array:
        """One row for each step. A softmax ignores what all its inputs share."""
        outputs = samples.run(self._runner, with_outputs(blob.data, self._scores))
        rows = [
            (y - y.mean(-1, keepdims=True) if is_softmax else y).reshape(len(y) * samples.steps, -1)
            for y, is_softmax in zip(outputs, self._scores.values(), strict=True)
        ]
        return np.hstack(rows, dtype=np.float64)
