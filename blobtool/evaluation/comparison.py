"""The whole of `eval`: measure a model, and find where it fell behind an earlier one."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from blobtool.blob import Blob, unpack
from blobtool.check.labels import labels_of
from blobtool.datasets import Data
from blobtool.errors import BlobtoolError
from blobtool.evaluation.figures import Figures, class_figures, figures_of, is_at_chance
from blobtool.evaluation.gate import Drop, drop_limits, find_drops
from blobtool.evaluation.samples import (
    ModelSource,
    Samples,
    Scorer,
    blob_of,
    for_scorer,
    graph_of,
    whole,
)
from blobtool.evaluation.tasks import Task, tasks_of
from blobtool.runtimes import Runner
from blobtool.runtimes.ports import Array


@dataclass(frozen=True)
class Evaluation:
    sha256: str
    runtime: str | None
    task: Task
    samples: int
    figures: Figures
    old: Figures | None = None
    drops: Sequence[Drop] | None = None
    """None if no largest drop was given."""
    model_file: str | None = None
    """The SHA-256 of the model before packing, which is the same however it is packed."""
    input_range: tuple[float, float] | None = None

    @property
    def metrics(self) -> dict[str, float]:
        return dict(self.figures.metrics)

    @property
    def ok(self) -> bool:
        return not self.drops

    def to_json(self) -> dict[str, object]:
        return {
            "sha256": self.sha256,
            "model_file": self.model_file,
            "runtime": self.runtime,
            "task": self.task.name,
            "threshold": self.task.threshold,
            "samples": self.samples,
            **self.figures.to_json(),
            "against": self.old and self.old.to_json(),
            "drops": [drop._asdict() for drop in self.drops or ()],
            "ok": self.ok,
        }


def evaluate(
    model: ModelSource,
    data: Data,
    *,
    against: ModelSource | None = None,
    max_drop: float | str | None = None,
    max_class_drop: float | str | None = None,
    task: str | None = None,
    threshold: float | None = None,
    scorer: Scorer | None = None,
    graph: bytes | None = None,
    runtime: str | None = None,
) -> Evaluation:
    """Measure the first output of `model`, and of the earlier version `against` if it is given.

    With `max_drop`, the result is `ok` only if no figure got worse by more than that.
    """
    limits = drop_limits(max_drop, max_class_drop, against is not None)
    earlier = None if against is None else blob_of(against)
    blob = blob_of(model, earlier)
    samples = Samples.of(data, whole(blob, graph).data)
    with Runner(runtime) as runner, np.errstate(all="ignore"):
        new = _VersionOutputs(blob, graph, runner, samples, task, threshold)
        used = runner.used
        old = earlier and _VersionOutputs(earlier, graph, runner, samples, new.task.name, threshold)
    names = new.task.class_names(next(iter(labels_of(blob)), ()))
    figures = new.figures(new, names, scorer)
    before = old.figures(new, names, scorer) if old else None
    drops = None
    if old and before and limits:
        if old.is_constant and new.is_constant and _has_several_labels(samples.labels):
            raise BlobtoolError(
                "both models give every sample the same answer, so these samples cannot tell "
                "them apart. Scale x as in training, and check the threshold."
            )
        if new.task.name == "classes" and all(
            is_at_chance(each, new.task.width) for each in (before, figures)
        ):
            raise BlobtoolError(
                "neither model does clearly better than guessing, so these samples cannot tell "
                "which is worse. Scale x as in training, check y, or give more samples."
            )
        drops = list(find_drops(before, figures, limits))
    about = hashlib.sha256(unpack(blob, graph)).hexdigest(), samples.range
    return Evaluation(blob.sha256, used, new.task, len(samples), figures, before, drops, *about)


class _VersionOutputs:
    """One version's outputs. Each version has its own stored threshold, as on a device."""

    def __init__(
        self,
        blob: Blob,
        graph: bytes | None,
        runner: Runner,
        samples: Samples,
        task: str | None,
        threshold: float | None,
    ) -> None:
        self._unused = samples.unused
        model, self._labels = whole(blob, graph).data, samples.labels
        self._outputs = samples.run(runner, model)
        stored = blob.keys.get("threshold")
        self.task = tasks_of(graph_of(model), samples.labels, task, threshold, stored)[0]
        self._values = self.task.values(samples, self._outputs[0])
        if not np.isfinite(self._values).all():
            raise BlobtoolError(
                f"version {blob.sha256[:12]} answers with NaN or infinity. "
                "Check its weights, and scale x as in training."
            )

    @property
    def is_constant(self) -> bool:
        found = self.task.answers(self._values) if self.task.has_classes else self._values
        return bool((found == found[0]).all())

    def figures(
        self, new: "_VersionOutputs", names: Sequence[str], scorer: Scorer | None
    ) -> Figures:
        """By the classes of the `new` version, which may have gained some."""
        if scorer:
            if not math.isfinite(score := float(scorer(for_scorer(self._outputs), self._labels))):
                raise BlobtoolError(f"the scorer gave {score}. It must give a finite number.")
            return Figures({"score": score})
        if self._labels is None and self._unused and not self.task.is_autoencoder:
            found = ", ".join(self._unused[:5])
            raise BlobtoolError(f"the data has no labels called y, only {found}. Save them as y.")
        is_alike = self.task.has_classes == new.task.has_classes
        if is_alike and self._values.shape == new._values.shape:
            return figures_of(self.task, self._values, self._labels, names)
        if self.task.name == "classes" and self._values.shape[1] == new._values.shape[1]:
            assert self._labels is not None
            truth = new.task.true_answers(self._labels, new._values)
            return class_figures(self.task.answers(self._values), truth, names)
        raise BlobtoolError(
            f"the old model gives {self.task}, and the new one {new.task}, in "
            f"{self._values[0].size:,} and {new._values[0].size:,} values. Evaluate each alone."
        )


def _has_several_labels(labels: Array | None) -> bool:
    return labels is not None and bool((labels != labels[0]).any())
