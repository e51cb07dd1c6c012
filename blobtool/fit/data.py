"""Samples to steer a fit with and to judge it on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from blobtool.datasets import read_dataset
from blobtool.errors import BlobtoolError
from blobtool.fit.operators import Array
from blobtool.runtimes.ports import fit_samples
from blobtool.runtimes.signature import signature_of


@dataclass(frozen=True)
class Dataset:
    inputs: Sequence[Array]
    """One array for each input of the model. The first axis counts the samples."""
    labels: Array | None = None

    def __len__(self) -> int:
        return len(self.inputs[0])

    def for_model(self, model: bytes) -> Self:
        """Checked, and as real numbers, so that each version applies its own input scale."""
        signature = signature_of(model)
        fitted = fit_samples(signature.inputs, self.inputs)
        inputs = [
            given.reshape(exact.shape) if given.dtype.kind == "f" else port.real(exact)
            for port, given, exact in zip(signature.inputs, self.inputs, fitted, strict=True)
        ]
        if self.labels is None:
            return type(self)(inputs)
        return type(self)(inputs, _classes(self.labels, len(self), signature.outputs[0].shape))

    def halves(self) -> tuple[Array, Array]:
        """Which samples steer, and which are held out. Files are often sorted by class."""
        order = np.random.default_rng(0).permutation(len(self))
        return order[: len(self) // 2], order[len(self) // 2 :]


def _classes(labels: Array, samples: int, shape: tuple[int, ...]) -> Array:
    """Class numbers, with one column for each answer that the output holds."""
    width = shape[-1] if shape else 1
    answers, classes = int(np.prod(shape[:-1])), max(width, 2)
    if labels.ndim == 0 or len(labels) != samples:
        raise BlobtoolError(f"x has {samples} samples but y has not. Give one label for each.")
    if labels.dtype.kind in "biuf":
        if width > 1 and labels.size == samples * answers * width:
            labels = labels.reshape(-1, width).argmax(1)
        if labels.size == samples * answers and np.isin(labels, range(classes)).all():
            return labels.reshape(samples, answers).astype(np.int64)
    raise BlobtoolError(
        f"y holds neither class numbers from 0 to {classes - 1} nor one-hot rows. "
        "Correct it, or leave it out."
    )


def load_dataset(path: Path) -> Dataset:
    return Dataset(*read_dataset(path))
