"""Prepares a user's samples for a model, and runs versions of that model on them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Self

import numpy as np

from blobtool.blob import Blob, PackOptions, as_blob, load_blob, pack, unpack
from blobtool.datasets import Data, as_dataset
from blobtool.errors import BlobtoolError
from blobtool.formats import Graph, format_of
from blobtool.runtimes import Runner
from blobtool.runtimes.ports import Array, fit_samples
from blobtool.runtimes.signature import signature_of

ModelSource = Blob | bytes | str | PathLike[str]
Scorer = Callable[[Any, Any], float]
"""Takes a model's outputs and what they should be, and gives a number: higher is better."""


def blob_of(source: ModelSource, like: Blob | PackOptions | None = None) -> Blob:
    if isinstance(source, Blob):
        return source
    return as_blob(source, like) if isinstance(source, bytes) else load_blob(str(source), like)


def whole(blob: Blob, graph: bytes | None) -> Blob:
    """The blob with its graph and without a self-test, as a runtime and `derive` need it."""
    is_whole = blob.in_place or (blob.model and not blob.probe)
    return blob if is_whole else pack(unpack(blob, graph))


def graph_of(model: bytes) -> Graph:
    """Of a model that a runtime takes."""
    format = format_of(model)
    assert format
    return format.read(model)


@dataclass(frozen=True)
class Samples:
    inputs: Sequence[Array]
    """For each input, real numbers of shape [samples, steps, *the input's shape].

    A sample for a streaming model is a clip of many steps. For any other it is one step.
    """
    labels: Array | None
    unused: Sequence[str] = ()

    @classmethod
    def of(cls, data: Data, model: bytes) -> Self:
        """Integers become real numbers, so that each version applies its own input scale."""
        ports = signature_of(model).inputs
        dataset = as_dataset(data, len(ports))
        given = [np.asarray(x) for x in dataset.inputs]
        steps = _steps(given[0], ports[0].shape) if given and ports and _has_state(model) else 1
        if steps > 1 and all(x.ndim and x.size % (len(x) * steps or 1) == 0 for x in given):
            given = [x.reshape(len(x) * steps, -1) for x in given]
        inputs = [
            (x if x.dtype.kind == "f" else port.real(exact)).reshape(-1, steps, *port.shape)
            for exact, port, x in zip(fit_samples(ports, given), ports, given, strict=True)
        ]
        labels = None if dataset.labels is None else np.asarray(dataset.labels)
        if labels is not None and (not labels.ndim or len(labels) != len(inputs[0])):
            raise BlobtoolError(
                f"x has {len(inputs[0])} samples but y has not. Give one label for each."
            )
        return cls(inputs, labels, dataset.unused)

    def __len__(self) -> int:
        return len(self.inputs[0])

    def __getitem__(self, rows: Array | slice) -> Self:
        labels = None if self.labels is None else self.labels[rows]
        return type(self)([x[rows] for x in self.inputs], labels)

    @property
    def range(self) -> tuple[float, float]:
        """Of the first input. No model says how it was scaled in training, so users must judge."""
        return float(self.inputs[0].min()), float(self.inputs[0].max())

    @property
    def steps(self) -> int:
        return int(self.inputs[0].shape[1])

    def run(self, runner: Runner, model: bytes) -> list[Array]:
        """For each output, real numbers of shape [samples, steps, *the output's shape]."""
        steps, flat = 1, [x[:, 0] for x in self.inputs]
        if self.steps > 1:  # Another version may take more or fewer frames in a step.
            steps = _steps(self.inputs[0], signature_of(model).inputs[0].shape)
            flat = [x.reshape(len(self) * steps, -1) for x in self.inputs]
        outputs = runner.run(model, flat, dequantize=True, steps=steps)
        return [y.reshape(len(self), steps, *y.shape[1:]) for y in outputs]


def for_scorer(outputs: Sequence[Array]) -> Array | list[Array]:
    """As a training framework gives them: a row for each sample, and a list only for several."""
    rows = [
        y.squeeze(tuple(at for at in (1, 2)[: y.ndim - 2] if y.shape[at] == 1)) for y in outputs
    ]
    return rows if len(rows) > 1 else rows[0]


def _has_state(model: bytes) -> bool:
    return any(
        node.name == "READ_VARIABLE" or any(tensor.is_variable for tensor in node.inputs)
        for node in graph_of(model).operators
    )


def _steps(clips: Array, shape: tuple[int, ...]) -> int:
    """How many inputs of this shape each clip holds, or 1 if they do not divide it."""
    steps, rest = divmod(math.prod(clips.shape[1:]), math.prod(shape) or 1)
    # Features come last in both. Otherwise a step would mix time with features.
    features = [[size for size in sizes if size != 1] for sizes in (clips.shape[1:], shape)]
    is_aligned = len(features[0]) < 2 or features[1][-1:] in ([], features[0][-1:])
    return steps if steps and not rest and is_aligned else 1
