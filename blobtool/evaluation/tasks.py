"""What a model's output means, and so what counts as the same answer.

Every kind of answer that is a choice becomes a class number. With `classes` that is the position
of the highest score. With `scores` and `anomaly`, each score gives two classes, no and yes, on
either side of a threshold. Recall, precision and agreement by class are then one computation.
`regression`, and a score that has no threshold, give numbers instead of classes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from blobtool.blob import Blob, is_blob
from blobtool.datasets import Data
from blobtool.errors import BlobtoolError
from blobtool.evaluation.samples import ModelSource, Samples, blob_of, graph_of, whole
from blobtool.formats import Graph, Node
from blobtool.model import Tensor
from blobtool.runtimes import Runner
from blobtool.runtimes.ports import Array

TASKS = ("classes", "scores", "regression", "anomaly")
SOFTMAX = ("SOFTMAX", "Softmax")
SQUASHES = (*SOFTMAX, "LOGISTIC", "Sigmoid")
KEEP_VALUES = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "QUANTIZE", "DEQUANTIZE")
"""Operators that only change a tensor's shape or type."""
_ONNX_KEEP_VALUES = ("Reshape", "Flatten", "Identity", "QuantizeLinear", "DequantizeLinear")


@dataclass(frozen=True)
class Task:
    name: str
    width: int
    """How many values one answer is made from."""
    threshold: float | None = None
    is_autoencoder: bool = False

    def __str__(self) -> str:
        what = {
            "classes": f"the best of {self.width:,} classes",
            "scores": "a score" if self.width == 1 else f"{self.width:,} independent scores",
            "regression": "regression",
            "anomaly": "the reconstruction error" if self.is_autoencoder else "an anomaly score",
        }[self.name]
        return what if self.threshold is None else f"{what}, with a threshold of {self.threshold:g}"

    @property
    def has_classes(self) -> bool:
        return self.name == "classes" or self.threshold is not None

    def class_names(self, labels: Sequence[str] = ()) -> list[str]:
        names = list(labels if len(labels) == self.width else map(str, range(self.width)))
        if self.name == "classes":
            return names
        if self.width == 1:
            return ["no", "yes"]
        return [each for name in names for each in (f"not {name}", name)]

    def values(self, samples: Samples, output: Array) -> Array:
        """Of shape [samples, answers, width].

        A clip's score is its highest, and its class is that of its last step.
        """
        count, steps = output.shape[:2]
        y = output.astype(np.float64)
        if self.is_autoencoder:
            errors = y.reshape(count, steps, -1) - samples.inputs[0].reshape(count, steps, -1)
            y = np.square(errors).mean(2)
        y = y.reshape(count, steps, -1, self.width)
        if self.name == "regression":
            return y.reshape(count, -1, self.width)
        return y[:, -1] if self.name == "classes" else np.asarray(y.max(1))

    def answers(self, values: Array) -> Array:
        """Class numbers of shape [samples, answers]. Scores that are not numbers give -1."""
        if self.threshold is None:
            return np.where(np.isnan(values).any(2), -1, values.argmax(2))
        chosen = 2 * np.arange(self.width) + (values > self.threshold)
        return np.where(np.isnan(values), -1, chosen).reshape(len(values), -1)

    def margins(self, values: Array, answers: Array) -> Array:
        """By how much each of these answers leads: over the threshold, or over the runner-up."""
        if self.threshold is not None:
            return np.asarray(
                (values.reshape(answers.shape) - self.threshold) * (answers % 2 * 2 - 1)
            )
        is_given = answers[..., None] == np.arange(self.width)
        return np.asarray((values * is_given).sum(2) - np.where(is_given, -np.inf, values).max(2))

    def truth(self, labels: Array, values: Array) -> Array:
        """Labels in the form of `values`, but as class numbers for `classes`."""
        samples, answers, width = values.shape
        if labels.dtype.kind in "biuf" and np.isfinite(labels).all():
            is_class_number = labels.size == samples * answers and _are_below(labels, max(width, 2))
            is_marks = labels.size == values.size and _are_below(labels, 2)
            if self.name == "classes" and is_class_number:
                return labels.reshape(samples, answers).astype(np.int64)
            if self.name == "classes" and labels.size == values.size:
                return np.asarray(labels.reshape(values.shape).argmax(2))
            if is_marks or (self.name == "regression" and labels.size == values.size):
                return labels.reshape(values.shape).astype(np.float64)
            if self.name == "scores" and is_class_number:
                return np.where(labels.reshape(samples, answers, 1) == np.arange(width), 1.0, 0.0)
        wanted = {
            "classes": f"class numbers from 0 to {width - 1}, or one-hot rows",
            "regression": f"{answers * width:,} finite numbers for each sample",
        }.get(self.name, "0 or 1 for each score")
        found = f"It has shape {list(labels.shape)}"
        if labels.dtype.kind in "iuf" and labels.size:
            found += f", and runs from {labels.min():g} to {labels.max():g}"
        raise BlobtoolError(
            f"the output was taken as {self}, so y must hold {wanted}. {found}. "
            "Correct y, or give --task."
        )

    def true_answers(self, labels: Array, values: Array) -> Array:
        truth = self.truth(labels, values)
        if self.name == "classes":
            return truth
        return np.reshape(2 * np.arange(self.width) + truth.astype(np.int64), (len(truth), -1))


def check_choices(name: str | None, threshold: float | None) -> None:
    if name is not None and name not in TASKS:
        raise BlobtoolError(f"no task is called {name}. Use {', '.join(TASKS)}.")
    if threshold is not None and not math.isfinite(threshold):
        raise BlobtoolError(f"{threshold} is no threshold. Give a number.")
    if threshold is not None and name in ("classes", "regression"):
        raise BlobtoolError(f"the task {name} has no threshold. Drop it, or use --task scores.")


def tasks_of(
    graph: Graph,
    labels: Array | None,
    name: str | None,
    threshold: float | None,
    stored_threshold: object,
) -> list[Task]:
    """One for each output. The labels and what the user said are about the first.

    `stored_threshold` is the blob's key of that name.
    """
    check_choices(name, threshold)
    tasks = [_task_of(graph, 0, labels, name, threshold, stored_threshold)]
    for output, tensor in enumerate(graph.outputs[1:], 1):
        last = last_operator(graph, tensor)
        is_choice = last and last.name in SQUASHES
        tasks.append(_task_of(graph, output, name=None if is_choice else "regression"))
    return tasks


def _task_of(
    graph: Graph,
    output: int,
    labels: Array | None = None,
    name: str | None = None,
    threshold: float | None = None,
    stored_threshold: object = None,
) -> Task:
    """What the user did not say is read from the model and the labels."""
    tensor = graph.outputs[output]
    size, width = abs(math.prod(tensor.shape)), max((1, *tensor.shape)[-1], 1)
    last = last_operator(graph, tensor)
    ending = last.name if last else ""
    is_mirror = 1 < size == abs(math.prod(graph.inputs[0].shape))
    name = name or _guessed(ending, size, width, is_mirror, labels, threshold)
    if name in ("classes", "regression"):
        if name == "classes" and width == 1:
            raise BlobtoolError("this model gives one score, not classes. Use --task scores.")
        return Task(name, width)
    if threshold is None and isinstance(stored_threshold, int | float):
        threshold = float(stored_threshold)
    if name == "anomaly" and is_mirror:
        return Task(name, 1, threshold, is_autoencoder=True)
    if threshold is None and ending in SQUASHES:
        threshold = 0.5
    return Task(name, width, threshold)


def _guessed(
    ending: str,
    size: int,
    width: int,
    is_mirror: bool,
    labels: Array | None,
    threshold: float | None,
) -> str:
    is_binary = labels is None or _are_below(labels, 2)
    has_targets = labels is not None and labels[0].size == size
    if ending in SOFTMAX and width > 1:
        return "classes" if threshold is None else "scores"
    if is_mirror and is_binary and not has_targets:
        return "anomaly"
    if threshold is not None:
        return "scores"
    if has_targets and not is_binary:
        return "regression"
    if ending in SQUASHES or width == 1:
        return "scores"
    is_multi_hot = (
        labels is not None and has_targets and (labels.reshape(-1, width).sum(1) != 1).any()
    )
    return "scores" if is_multi_hot else "classes"


def last_operator(graph: Graph, tensor: Tensor) -> Node | None:
    """The operator that computed this tensor's values."""
    for node in reversed(graph.operators):
        if any(output.place == tensor.place for output in node.outputs):
            if node.name not in KEEP_VALUES + _ONNX_KEEP_VALUES or not node.inputs:
                return node
            tensor = node.inputs[0]
    return None


def _are_below(labels: Array, limit: int) -> bool:
    return labels.dtype.kind in "biuf" and bool(np.isin(labels, np.arange(limit)).all())


def answers(runner: Runner, source: ModelSource, data: Data, threshold: float | None) -> Array:
    """A model's answers as class numbers. See `blobtool.runtimes.predict`."""
    if isinstance(source, bytes):  # As from a slot, with its padding.
        blob, model = None, source
    else:
        model = whole(blob := blob_of(source), None).data
    samples = Samples.of(data, model)
    output = samples.run(runner, model)[0]
    if output[0, 0].size > 1 and threshold is None:
        return np.asarray(output[:, -1].reshape(len(output), -1).argmax(1))
    blob = blob or (Blob.parse(model) if is_blob(model) else None)
    stored = blob.keys.get("threshold") if blob else None
    task = tasks_of(graph_of(model), None, None, threshold, stored)[0]
    if task.threshold is None:
        raise BlobtoolError(
            "this model gives one number, and nothing says from where it means yes. "
            "Give a threshold, or pack the model with --meta threshold=NUMBER."
        )
    marks = task.values(samples, output).reshape(len(samples), -1) > task.threshold
    return np.asarray(marks[:, 0] if marks.shape[1] == 1 else marks, np.int64)
