"""Measures how well a version agrees with the new one, in a real runtime.

A share of all samples hides a rare class: a wake word can lose most of its detections and still
agree on 99%. So agreement is also counted for each class. It is the number of samples for which
both versions give that class, out of those for which the new one does or, if they are more, those
for which the other does. Missed detections and false alarms both lower it.

Twenty samples of a class can all agree by luck while their scores slide towards another answer.
So a class that has too few samples to show the wanted share must also keep its margins. Its drift
is the mean change of the margin ÷ twice the mean margin, which is about the share of answers that
would turn if margins were spread evenly from zero up.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from blobtool.errors import BlobtoolError
from blobtool.evaluation.figures import class_figures
from blobtool.evaluation.samples import Samples, Scorer, for_scorer
from blobtool.evaluation.tasks import Task
from blobtool.runtimes import Runner
from blobtool.runtimes.ports import Array

_MAD_TO_SPREAD = 1.4826
_MISSES_SEEN = 3
"""Samples show a share only if they are enough to expect so many misses at that share."""
_LEAST_DRIFT = 0.01


class ClassAgreement(NamedTuple):
    name: str
    samples: int
    """For which the new version gives this answer."""
    agreement: float
    drift: float = 0


class VersionScore(NamedTuple):
    agreement: float
    """The share of answers that are the new model's, in the output where it is lowest."""
    accuracy: float | None
    output_error: float | None
    """The distance from the new model's outputs ÷ their length."""
    classes: Sequence[ClassAgreement] = ()

    @property
    def worst(self) -> ClassAgreement | None:
        return min(self.classes, key=lambda each: each.agreement, default=None)

    def to_json(self) -> dict[str, object]:
        return self._asdict() | {"classes": [each._asdict() for each in self.classes]}


class Scores(NamedTuple):
    samples: int
    versions: Mapping[str, VersionScore | None]
    """Of "old", "new" and "fitted". The old version may not take these inputs."""

    @property
    def fitted(self) -> VersionScore:
        score = self.versions["fitted"]
        assert score
        return score

    def to_json(self) -> dict[str, object]:
        scores = {name: score and score.to_json() for name, score in self.versions.items()}
        return {"samples": self.samples, **scores}


class Quality(NamedTuple):
    runtime: str | None
    task: Task
    has_scorer: bool
    held_out: Scores
    overall: Scores
    input_range: tuple[float, float] | None = None

    def to_json(self) -> dict[str, object]:
        return {
            "runtime": self.runtime,
            "task": self.task.name,
            "threshold": self.task.threshold,
            "held_out": self.held_out.to_json(),
            "all": self.overall.to_json(),
        }


class Criteria(NamedTuple):
    """What counts as agreeing."""

    tasks: Sequence[Task]
    """One for each output."""
    labels: Sequence[str]
    """The names of the first output's classes, if the blob has them."""
    tolerance: float
    """For numbers: the largest difference, as a share of their spread over the samples."""
    by_class: bool
    scorer: Scorer | None


class Judge:
    def __init__(self, runner: Runner, new: bytes, samples: Samples, criteria: Criteria) -> None:
        self._runner, self.samples, self.criteria = runner, samples, criteria
        self.rows = np.arange(len(samples))
        self._outputs = samples.run(runner, new)
        self.values = self._values(self._outputs, self.rows)
        """The new version's, for each output."""
        task, first = criteria.tasks[0], self.values[0]
        self.truth = None
        if samples.labels is not None and task.has_classes and not criteria.scorer:
            self.truth = task.true_answers(samples.labels, first)
        shuffled = np.random.default_rng(0).permutation(len(samples))  # Files are often sorted.
        self.steering, self.held_out = np.split(shuffled, [len(samples) // 2])
        repeats = _repeats(task.answers(first))[self.steering] if task.has_classes else 1
        self.balanced = samples[self.steering.repeat(repeats)]
        """The steering samples, with those of rare classes repeated."""

    def passes(self, score: VersionScore, wanted: float) -> bool:
        classes = score.classes if self.criteria.by_class else ()
        drifts = (c.drift for c in classes if c.samples * (1 - wanted) < _MISSES_SEEN)
        is_steady = all(drift <= max(1 - wanted, _LEAST_DRIFT) for drift in drifts)
        return is_steady and min([score.agreement, *(c.agreement for c in classes)]) >= wanted

    def score(self, model: bytes, rows: Array) -> VersionScore:
        return self._score(self.samples[rows].run(self._runner, model), rows)

    def outputs_of_old(self, model: bytes) -> list[Array] | None:
        try:
            return self.samples.run(self._runner, model)
        except BlobtoolError:
            return None

    def quality(self, old: list[Array] | None, fitted: bytes) -> Quality:
        outputs = {"old": old, "new": self._outputs}
        outputs["fitted"] = self.samples.run(self._runner, fitted)

        def scores(rows: Array) -> Scores:
            versions = {name: self.score_of(found, rows) for name, found in outputs.items()}
            return Scores(len(rows), versions)

        about = self._runner.used, self.criteria.tasks[0], self.criteria.scorer is not None
        return Quality(*about, scores(self.held_out), scores(self.rows), self.samples.range)

    def score_of(self, outputs: list[Array] | None, rows: Array) -> VersionScore | None:
        """`outputs` are for all samples."""
        return self._score([y[rows] for y in outputs], rows) if outputs else None

    def _values(self, outputs: Sequence[Array], rows: Array) -> list[Array]:
        samples, pairs = self.samples[rows], zip(self.criteria.tasks, outputs, strict=True)
        return [task.values(samples, output) for task, output in pairs]

    def _score(self, outputs: list[Array], rows: Array) -> VersionScore:
        wanted = [y[rows] for y in self._outputs]
        if [y.shape for y in outputs] != [y.shape for y in wanted]:
            return self._score_of_other_shape(outputs[0], rows)
        error = _relative_error(outputs, wanted)
        if scorer := self.criteria.scorer:
            score = float(scorer(for_scorer(outputs), for_scorer(wanted)))
            if not math.isfinite(score):
                raise BlobtoolError(f"the scorer gave {score}. It must give a finite number.")
            return VersionScore(score, None, error)
        values = self._values(outputs, rows)
        shares, classes = zip(
            *(self._agreement(*each, rows) for each in enumerate(values)), strict=True
        )
        accuracy = self._accuracy(self.criteria.tasks[0].answers(values[0]), rows)
        return VersionScore(
            min(shares), accuracy, error, [each for some in classes for each in some]
        )

    def _score_of_other_shape(self, output: Array, rows: Array) -> VersionScore:
        """An old version may have fewer classes, or other steps. Else it agrees in nothing."""
        task, wanted = self.criteria.tasks[0], self.values[0][rows]
        width = output.shape[-1] if output.ndim > 2 else 1
        if task.name == "classes" or (task.name == "scores" and width == task.width):
            own = replace(task, width=width)
            answers = own.answers(own.values(self.samples[rows], output))
            if task.has_classes and answers.shape == task.answers(wanted).shape:
                share, classes = self._by_class(0, answers, rows, {})
                return VersionScore(share, self._accuracy(answers, rows), None, classes)
        return VersionScore(0, None, None)

    def _accuracy(self, answers: Array, rows: Array) -> float | None:
        return None if self.truth is None else float((answers == self.truth[rows]).mean())

    def _agreement(
        self, output: int, values: Array, rows: Array
    ) -> tuple[float, list[ClassAgreement]]:
        task, wanted = self.criteria.tasks[output], self.values[output]
        if task.has_classes:
            drifts = _drifts(task, values, wanted[rows])
            return self._by_class(output, task.answers(values), rows, drifts)
        distances = np.sqrt(np.square((values - wanted[rows]) / _spread(wanted)).mean((1, 2)))
        return float((distances <= self.criteria.tolerance).mean()), []

    def _by_class(
        self, output: int, answers: Array, rows: Array, drifts: Mapping[int, float]
    ) -> tuple[float, list[ClassAgreement]]:
        task = self.criteria.tasks[output]
        names = task.class_names(() if output else self.criteria.labels)
        metrics, classes, _ = class_figures(answers, task.answers(self.values[output][rows]), names)
        suffix = f" of output {output}" if len(self.values) > 1 else ""
        return metrics["accuracy"], [
            ClassAgreement(
                name + suffix, count, min(s for s in shares if s is not None), drifts.get(at, 0)
            )
            for at, (name, count, *shares) in enumerate(classes)
            if shares != [None, None]
        ]


def least_share(share: float, samples: int) -> float:
    """The low end of Wilson's 95% interval."""
    slack = 1.96**2 / max(samples, 1)
    reach = math.sqrt(slack * share * (1 - share) + slack**2 / 4)
    return max((share + slack / 2 - reach) / (1 + slack), 0)


def _drifts(task: Task, values: Array, wanted: Array) -> dict[int, float]:
    """By class. The module's opening says what a drift is."""
    answers = task.answers(wanted)
    before, after = (task.margins(each, answers).ravel() for each in (wanted, values))
    moved, margins = (np.bincount(answers.ravel(), x) for x in (np.abs(after - before), before))
    return dict(enumerate(np.nan_to_num(moved / (2 * margins + 1e-30), nan=1).clip(0, 1).tolist()))


def _repeats(answers: Array) -> Array:
    """How often each sample steers: more than once if one of its answers is a rare one."""
    counts = np.bincount(answers.ravel() + 1)
    rarity = counts[counts > 0].mean() / counts[answers + 1].min(1)
    return np.asarray(np.sqrt(rarity).clip(1, None), int)


def _spread(values: Array) -> Array:
    """Of each column. A few huge values, as anomalies give, must not widen it."""
    rows = values.reshape(-1, values.shape[-1])
    robust = _MAD_TO_SPREAD * np.median(np.abs(rows - np.median(rows, 0)), 0)
    spread = np.where(robust > 0, np.minimum(robust, rows.std(0)), rows.std(0))
    return np.asarray(np.maximum(spread, spread.mean() / 100 + 1e-30))


def _relative_error(outputs: list[Array], wanted: list[Array]) -> float | None:
    found, exact = (np.concatenate([y.ravel() for y in ys], dtype="f8") for ys in (outputs, wanted))
    error = float(np.linalg.norm(found - exact) / (np.linalg.norm(exact) or 1))
    return error if math.isfinite(error) else None
