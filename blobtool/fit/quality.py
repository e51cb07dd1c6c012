"""Measures versions against the new one, in a real runtime."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from blobtool.errors import BlobtoolError
from blobtool.fit.data import Dataset
from blobtool.fit.operators import Array
from blobtool.runtimes import Runner


class Score(NamedTuple):
    agreement: float
    """The share of top-1 answers that are the new model's."""
    accuracy: float | None
    output_error: float | None
    """The distance from the new model's outputs ÷ their length."""


class Scores(NamedTuple):
    samples: int
    versions: Mapping[str, Score | None]
    """Of "old", "new" and "fitted". The old version may not take these inputs."""

    @property
    def least_agreement(self) -> float:
        """The low end of Wilson's 95% interval for the fitted version."""
        fitted = self.versions["fitted"]
        assert fitted
        share, slack = fitted.agreement, 1.96**2 / self.samples
        reach = math.sqrt(slack * share * (1 - share) + slack**2 / 4)
        return max((share + slack / 2 - reach) / (1 + slack), 0)

    def to_json(self) -> dict[str, object]:
        scores = {name: score and score._asdict() for name, score in self.versions.items()}
        return {"samples": self.samples, **scores}


class Quality(NamedTuple):
    runtime: str | None
    held_out: Scores
    overall: Scores

    def to_json(self) -> dict[str, object]:
        return {
            "runtime": self.runtime,
            "held_out": self.held_out.to_json(),
            "all": self.overall.to_json(),
        }


class Judge:
    def __init__(self, runner: Runner, new: bytes, data: Dataset) -> None:
        self._runner, self.data = runner, data.for_model(new)
        self.steering, self.held_out = self.data.halves()
        self._all = np.arange(len(data))
        self._wanted = self._outputs(new, self._all)

    def agreement(self, model: bytes, rows: Array) -> float:
        return self._score(self._outputs(model, rows), rows).agreement

    def quality(self, old: bytes, fitted: bytes) -> Quality:
        try:
            before = self._outputs(old, self._all)
        except BlobtoolError:
            before = None
        outputs = {"old": before, "new": self._wanted, "fitted": self._outputs(fitted, self._all)}

        def scores(rows: Array) -> Scores:
            versions = {
                name: self._score([y[rows] for y in found], rows) if found else None
                for name, found in outputs.items()
            }
            return Scores(len(rows), versions)

        return Quality(self._runner.used, scores(self.held_out), scores(self._all))

    def _outputs(self, model: bytes, rows: Array) -> list[Array]:
        return self._runner.run(model, [x[rows] for x in self.data.inputs], dequantize=True)

    def _score(self, outputs: list[Array], rows: Array) -> Score:
        wanted, answers, labels = [y[rows] for y in self._wanted], _answers(outputs[0]), None
        if self.data.labels is not None:
            labels = _share_equal(answers, self.data.labels[rows])
        return Score(_share_equal(answers, _answers(wanted[0])), labels, _error(outputs, wanted))


def _answers(scores: Array) -> Array:
    """The best class along the last axis. A single score is a yes above one half."""
    is_single = scores.ndim < 2 or scores.shape[-1] == 1
    return np.reshape(scores > 0.5 if is_single else scores.argmax(-1), (len(scores), -1))


def _share_equal(found: Array, wanted: Array) -> float:
    return float((found == wanted).mean()) if found.shape == wanted.shape else 0.0


def _error(outputs: list[Array], wanted: list[Array]) -> float | None:
    if [y.shape for y in outputs] != [y.shape for y in wanted]:
        return None
    found, exact = (np.concatenate([y.ravel() for y in ys], dtype="f8") for ys in (outputs, wanted))
    error = float(np.linalg.norm(found - exact) / (np.linalg.norm(exact) or 1))
    return error if math.isfinite(error) else None
