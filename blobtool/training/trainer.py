"""Fine-tunes a blob in onert, epoch by epoch."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from blobtool.blob import Blob, unpack
from blobtool.errors import BlobtoolError
from blobtool.model import Model, Tensor
from blobtool.runtimes import Runner
from blobtool.runtimes.ports import Array
from blobtool.training.checkpoints import read_trained
from blobtool.training.data import Examples, LossAndAccuracy, batches, score
from blobtool.training.frame import TrainedState
from blobtool.training.indexed import write_micro
from blobtool.training.layers import choice_warnings, weights_of
from blobtool.training.session import TrainingSession
from blobtool.training.settings import TrainingSettings, with_settings
from blobtool.training.weights import differing, require_finite, with_own_buffers, with_weights

_STEPS_AT_ONCE = 8


@dataclass(frozen=True)
class TrainingPlan:
    settings: TrainingSettings
    examples: Examples
    held_out: Examples | None = None
    """To measure on, in place of the training samples."""
    resume: bytes | None = None
    seed: int = 0


@dataclass(frozen=True)
class TrainingCallbacks:
    on_steps: Callable[[int, int, float], None] = lambda done, total, loss: None
    on_checkpoint: Callable[[bytes], None] | None = None
    """Is given an onert-micro checkpoint after each epoch."""


@dataclass(frozen=True)
class TrainingResult:
    blob: Blob
    state: TrainedState
    before: LossAndAccuracy
    after: LossAndAccuracy
    losses: list[float]
    """onert's mean over each epoch."""


def graph_of(blob: Blob) -> Model:
    if not blob.model:
        raise BlobtoolError("a raw or weights-only blob has no graph. Give the whole model.")
    return blob.model


def train(
    base: Blob, plan: TrainingPlan, watcher: TrainingCallbacks | None = None
) -> TrainingResult:
    """Resuming from one of its own checkpoints ends with the same bytes as never stopping."""
    model, settings, watcher = (
        graph_of(base),
        plan.settings.checked(),
        watcher or TrainingCallbacks(),
    )
    tensors, state = _trained_tensors(model, plan), _start(base, plan)
    size, chosen = min(settings.batch_size, len(plan.examples)), settings.trainable_ops or ()
    # onert has no sparse cross-entropy, and the targets are one-hot rows by now.
    loss = "mse" if settings.loss == "mse" else "cce"
    plain = with_own_buffers(unpack(base), [tensor.place for tensor in state.weights])
    plus = with_settings(plain, replace(settings, loss=loss, batch_size=size))
    epochs, losses = range(state.epochs or 0, settings.epochs), list[float]()
    with closing(TrainingSession(tensors)) as session, Runner("onert") as runner:
        session.open(plus, state, plan.examples, np.arange(size))
        before = _measure(runner, with_weights(base, state.weights), plan)
        for epoch in epochs:
            order = np.random.default_rng([plan.seed, epoch]).permutation(len(plan.examples))
            rows = batches(order, size)
            done, total = len(losses) * len(rows), len(epochs) * len(rows)
            losses.append(_epoch(session, plan.examples, rows, watcher, done, total))
            state = _state_after(state, session.state(), len(rows))
            if watcher.on_checkpoint:
                watcher.on_checkpoint(write_micro(model, min(chosen), state))
        trained = with_weights(base, state.weights)
        return TrainingResult(trained, state, before, _measure(runner, trained, plan), losses)


def _trained_tensors(model: Model, plan: TrainingPlan) -> list[Tensor]:
    chosen = plan.settings.trainable_ops
    if not chosen:
        raise BlobtoolError("no operator is chosen to train. Give --train, like last2 or all.")
    if obstacles := choice_warnings(model, chosen):
        raise BlobtoolError(obstacles[0])
    if plan.settings.loss != "mse" and not plan.examples.are_classes:
        raise BlobtoolError("cross-entropy needs classes in y. Give those, or use --loss mse.")
    return weights_of(model, chosen)


def _start(base: Blob, plan: TrainingPlan) -> TrainedState:
    start = TrainedState("model", {}) if plan.resume is None else read_trained(base, plan.resume)
    if plan.settings.epochs <= (start.epochs or 0):
        raise BlobtoolError(
            f"{start.epochs or 0} of {plan.settings.epochs} epochs are done, which leaves none. "
            "Give more with --epochs."
        )
    with_weights(base, start.weights)  # Refuses NaN before onert sees it.
    return replace(start, weights=differing(base, start.weights))


def _epoch(
    session: TrainingSession,
    examples: Examples,
    rows: Array,
    watcher: TrainingCallbacks,
    done: int,
    total: int,
) -> float:
    losses: list[float] = []
    for first in range(0, len(rows), _STEPS_AT_ONCE):
        losses += session.train(examples, rows[first : first + _STEPS_AT_ONCE]).tolist()
        if not np.isfinite(losses[first:]).all():
            raise BlobtoolError(
                f"the loss became NaN or infinity by step {done + len(losses):,}. "
                "Lower --learning-rate, or scale the samples."
            )
        watcher.on_steps(done + len(losses), total, float(np.mean(losses[first:])))
    return float(np.mean(losses))


def _state_after(old: TrainedState, new: TrainedState, steps: int) -> TrainedState:
    for tensor, data in new.weights.items():
        require_finite(tensor, data)
    steps, epochs = (old.steps or 0) + steps, (old.epochs or 0) + 1
    return replace(new, weights=old.weights | new.weights, steps=steps, epochs=epochs)


def _measure(runner: Runner, blob: Blob, plan: TrainingPlan) -> LossAndAccuracy:
    """By inference on the blob itself, since a training session gives no outputs."""
    model, examples = graph_of(blob), plan.held_out or plan.examples
    rows = batches(np.arange(len(examples)), model.inputs[0].shape[0])
    (outputs,) = runner.run(blob.data, [values[rows] for values in examples.inputs])
    outputs = outputs.reshape(-1, *examples.targets.shape[1:])[: len(examples)]
    return score(model, plan.settings.loss, examples, outputs)
