"""Accuracy, recall, precision and errors, from a model's outputs and the labels."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from blobtool.errors import BlobtoolError
from blobtool.evaluation.tasks import Task
from blobtool.runtimes.ports import Array

ERRORS = ("mae", "rmse", "reconstruction_error")
"""The metrics for which lower is better."""
_ABOVE_CHANCE = 0.05


class ClassFigures(NamedTuple):
    name: str
    samples: int
    recall: float | None
    """None if no sample is of this class."""
    precision: float | None
    """None if the model never gave this answer."""


class Answers(NamedTuple):
    """Class numbers, for each sample."""

    given: Array
    true: Array


class Figures(NamedTuple):
    metrics: Mapping[str, float]
    classes: Sequence[ClassFigures] = ()
    answers: Answers | None = None

    def to_json(self) -> dict[str, object]:
        return {"metrics": dict(self.metrics), "classes": [each._asdict() for each in self.classes]}


def figures_of(task: Task, values: Array, labels: Array | None, names: Sequence[str]) -> Figures:
    """`values` are as `Task.values` gives them, and `names` are those of the classes."""
    if labels is None:
        if task.is_autoencoder:
            return Figures({"reconstruction_error": float(values.mean())})
        raise BlobtoolError("the data has no labels. Save them as y, beside x.")
    if task.name == "classes":
        return class_figures(task.answers(values), task.true_answers(labels, values), names)
    truth = task.truth(labels, values)
    if task.name == "regression":
        errors = np.abs(values - truth)
        return Figures({"mae": float(errors.mean()), "rmse": float(np.sqrt((errors**2).mean()))})
    areas = [
        _area_under_roc(values[..., at].ravel(), truth[..., at].ravel()) for at in range(task.width)
    ]
    known = [area for area in areas if area is not None]
    metrics = {"auc": float(np.mean(known))} if known else {}
    if task.is_autoencoder and not truth.all():
        metrics["reconstruction_error"] = float(values[truth == 0].mean())
    if not task.has_classes:
        if not metrics:
            raise BlobtoolError("y holds only one answer. Add samples, or give --threshold.")
        return Figures(metrics)
    found = class_figures(task.answers(values), task.true_answers(labels, values), names)
    if task.width == 1:
        of_yes = {"recall": found.classes[1].recall, "precision": found.classes[1].precision}
        metrics |= {name: share for name, share in of_yes.items() if share is not None}
    return found._replace(metrics={**found.metrics, **metrics})


def class_figures(answers: Array, truth: Array, names: Sequence[str]) -> Figures:
    def counts(numbers: Array) -> list[int]:
        found = np.bincount(numbers[numbers >= 0], minlength=len(names))
        return [int(count) for count in found[: len(names)]]

    columns = names, counts(truth), counts(answers), counts(truth[answers == truth])
    classes = [
        ClassFigures(name, true, hits / true if true else None, hits / given if given else None)
        for name, true, given, hits in zip(*columns, strict=True)
    ]
    recalls = [each.recall for each in classes if each.recall is not None]
    metrics = {
        "accuracy": float((answers == truth).mean()),
        "mean_recall": float(np.mean(recalls)),
        "worst_recall": min(recalls),
    }
    return Figures(metrics, classes, Answers(answers, truth))


def is_at_chance(figures: Figures, answers: int) -> bool:
    """Whether guessing among so many answers could reach this mean recall, on so few samples."""
    sizes = [each.samples for each in figures.classes if each.samples]
    if len(sizes) < 2:
        return False
    chance = 1 / answers
    deviation = math.sqrt(chance * (1 - chance) * sum(1 / size for size in sizes)) / len(sizes)
    margin = max(_ABOVE_CHANCE * chance, 2 * deviation)
    return figures.metrics["mean_recall"] < chance + margin


def _area_under_roc(scores: Array, truth: Array) -> float | None:
    """Under the ROC curve: how often a positive sample scores above a negative one."""
    positive, negative = scores[truth == 1], np.sort(scores[truth == 0])
    if not positive.size or not negative.size:
        return None
    below = np.searchsorted(negative, positive) + np.searchsorted(negative, positive, "right")
    return float(below.mean() / 2 / negative.size)
