"""Samples and their targets, in the shapes that a model takes, and how well a model meets them."""

from dataclasses import dataclass

import numpy as np

from blobtool.errors import BlobtoolError
from blobtool.model import Model
from blobtool.runtimes.ports import Array, Port, Samples, fit_samples
from blobtool.training.settings import ends_in_softmax

_SMALLEST_PROBABILITY = 1e-20
"""onert's own floor under the logarithm."""


@dataclass(frozen=True, eq=False)
class Examples:
    inputs: list[Array]
    targets: Array
    are_classes: bool

    def __len__(self) -> int:
        return len(self.targets)


@dataclass(frozen=True)
class LossAndAccuracy:
    loss: float
    accuracy: float | None
    """None unless the targets are classes."""


def require_trainable(model: Model) -> None:
    if types := {tensor.dtype for tensor in model.inputs + model.outputs} - {"float32"}:
        raise BlobtoolError(
            f"onert trains only float32, and this model takes or gives {min(types)}. "
            "Train the float model, and convert it afterwards."
        )
    if len(model.subgraphs) > 1 or len(model.outputs) != 1 or not model.inputs:
        raise BlobtoolError(
            "training needs a model with an input, one output and one subgraph. "
            "Train this one in the framework that it came from."
        )
    if len({tensor.shape[:1] for tensor in model.inputs + model.outputs}) > 1 or not all(
        tensor.shape and min(tensor.shape) > 0 for tensor in model.inputs
    ):
        raise BlobtoolError(
            "the model's inputs and output do not all begin with a batch axis. "
            "Convert it with shapes like [1, ...]."
        )


def examples_for(model: Model, x: Samples, y: Array | None) -> Examples:
    """`y` holds class numbers, or rows like the model's output."""
    require_trainable(model)
    inputs = fit_samples([Port(tensor.shape[1:], tensor.dtype) for tensor in model.inputs], x)
    count, shape = len(inputs[0]), model.outputs[0].shape[1:]
    if y is None or y.ndim == 0 or len(y) != count:
        raise BlobtoolError(f"x has {count:,} samples. Give an array y with a target for each.")
    if y.dtype.kind not in "biuf" or not np.isfinite(y).all():
        raise BlobtoolError("y holds NaN, infinity or text. Give class numbers or target values.")
    classes, width = shape[-1] if shape else 1, int(np.prod(shape))
    if classes > 1 and y.size * classes == count * width:
        if not np.isin(y, range(classes)).all():
            raise BlobtoolError(
                f"y goes from {y.min():g} to {y.max():g}, and the model has {classes} outputs. "
                f"Give whole class numbers from 0 to {classes - 1}."
            )
        y = y.reshape(-1, 1) == np.arange(classes)
    if y.size != count * width:
        raise BlobtoolError(
            f"each target has shape {list(y.shape[1:])}, but the output is {list(shape)}. "
            "Give class numbers, or rows of that shape."
        )
    targets = np.ascontiguousarray(y, np.float32).reshape(count, *shape)
    shares = classes > 1 and targets.min() >= 0 and np.allclose(targets.sum(-1), 1, atol=1e-3)
    return Examples(inputs, targets, bool(shares))


def batches(order: Array, size: int) -> Array:
    """onert takes only whole batches, so the first samples fill up the last one."""
    return np.resize(order, (-(-len(order) // size), size))


def score(model: Model, loss: str, examples: Examples, outputs: Array) -> LossAndAccuracy:
    """The loss per sample. Like onert, it takes an output that is no softmax for logits."""
    values, targets = outputs.astype(np.float64), examples.targets
    if not np.isfinite(values).all():
        raise BlobtoolError(
            "the model answers NaN or infinity. Check the samples' scale, or lower --learning-rate."
        )
    right = (values.argmax(-1) == targets.argmax(-1)).mean() if examples.are_classes else None
    if loss == "mse":
        losses = (values - targets) ** 2
    elif ends_in_softmax(model):
        losses = -(targets * np.log(values.clip(_SMALLEST_PROBABILITY))).sum(-1)
    else:
        losses = -(targets * (values - np.logaddexp.reduce(values, -1, keepdims=True))).sum(-1)
    return LossAndAccuracy(float(losses.mean()), None if right is None else float(right))
