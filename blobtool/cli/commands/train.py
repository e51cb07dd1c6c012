"""`blobtool train`: fine-tuning in onert."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from blobtool.cli.commands import _training as shared
from blobtool.cli.output import JsonFlag, note
from blobtool.errors import BlobtoolError
from blobtool.files import read_file, write_file

if TYPE_CHECKING:
    from blobtool.model import Model
    from blobtool.training.data import Examples
    from blobtool.training.settings import TrainingSettings
    from blobtool.training.trainer import TrainingPlan, TrainingResult


def command(
    model: Annotated[Path, Argument(help="A circle+, or any float model or blob.")],
    data: Annotated[
        Path, Option(metavar="DATA.npz", help="x: the samples. y: class numbers or target rows.")
    ],
    output: shared.Output,
    held_out: Annotated[
        Path | None, Option("--eval", metavar="DATA.npz", help="Measure on these, not on --data.")
    ] = None,
    train: shared.Train = None,
    optimizer: shared.Optimizer = None,
    learning_rate: shared.LearningRate = None,
    loss: shared.Loss = None,
    reduction: shared.Reduction = None,
    batch_size: shared.BatchSize = None,
    epochs: shared.Epochs = None,
    checkpoint: Annotated[
        Path | None, Option(metavar="FILE", help="Save an onert-micro checkpoint after each epoch.")
    ] = None,
    resume: Annotated[
        Path | None, Option(metavar="FILE", help="Go on from a checkpoint, up to --epochs in all.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Decides the order of the samples.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Fine-tune a model in onert. Options override the settings of a circle+.

    The graph and the frozen tensors come out unchanged. A resumed run ends with the same bytes as
    one that never stopped.

    Example: blobtool train plus.circle --data samples.npz -o new.blob
    """
    names = "train", "optimizer", "learning_rate", "loss", "reduction", "batch_size", "epochs"
    options = {name: value for name, value in locals().items() if name in names}

    from blobtool.blob import load_blob
    from blobtool.blob.loading import naming
    from blobtool.training import trainer
    from blobtool.training.checkpoints import doubts
    from blobtool.training.data import require_trainable

    shared.require_apart([output, checkpoint], [model, data, held_out])
    shared.require_apart([output], [resume])
    base = load_blob(model)
    with naming(model):
        require_trainable(graph := trainer.graph_of(base))
    shared.holds_model(output, base.format)
    for path in filter(None, [output, checkpoint]):
        _require_writable(path)
    examples = _examples(graph, data)
    settings, warnings = _settings(graph, examples, options)
    measured = _examples(graph, held_out) if held_out else None
    plan = trainer.TrainingPlan(
        settings, examples, measured, read_file(resume) if resume else None, seed
    )
    with _progress() as show:
        save = partial(write_file, checkpoint, in_place=True) if checkpoint else None
        outcome = trainer.train(base, plan, trainer.TrainingCallbacks(show, save))
    facts = shared.write_version(output, outcome.blob) | {"base": base.sha256}
    facts |= {"settings": settings.to_json(), "samples": len(examples)}
    facts |= {"steps": outcome.state.steps, "epochs": outcome.state.epochs}
    facts |= {"before": asdict(outcome.before), "after": asdict(outcome.after)}
    facts |= {"measured_on": str(held_out or data), "losses": outcome.losses}
    if outcome.after.loss > outcome.before.loss:
        warnings.append("the loss went up. Try a lower --learning-rate, or fewer layers.")
    if not as_json:
        print("\n".join(_scores(plan, outcome)))
    how = f"{outcome.state.steps:,} steps of {settings.optimizer}"
    changed = shared.changed_tensors(base, outcome.blob)
    shared.report_version(facts, changed, how, warnings + doubts(base, outcome.blob), as_json)


def _require_writable(output: Path) -> None:
    """Before the work, which may be long."""
    if output.is_dir() or not output.parent.is_dir():
        raise BlobtoolError(f"cannot write {output}. Name a file in a folder that exists.")


def _examples(model: "Model", path: Path) -> "Examples":
    from blobtool.blob.loading import naming
    from blobtool.datasets import read_dataset
    from blobtool.training.data import examples_for

    inputs, targets = read_dataset(path)
    with naming(path):
        return examples_for(model, inputs, targets)


def _settings(
    model: "Model", examples: "Examples", options: dict[str, object]
) -> tuple["TrainingSettings", list[str]]:
    from blobtool.training.settings import TrainingSettings, onert_warnings, settings_of

    defaults = replace(
        TrainingSettings.for_model(model), loss="cce" if examples.are_classes else "mse"
    )
    settings, warnings = shared.overridden(settings_of(model) or defaults, model, options), []
    if settings.trainable_ops is None:
        settings = replace(settings, trainable_ops=defaults.trainable_ops)
        warnings.append("the circle+ lists no operators, so all of them trained.")
    if settings.batch_size > len(examples):
        settings = replace(settings, batch_size=len(examples))
        warnings.append(f"there are only {len(examples):,} samples, so that was the batch size.")
    settings = replace(settings, epochs=settings.epochs or defaults.epochs)
    return settings, warnings + onert_warnings(model, settings)


def _scores(plan: "TrainingPlan", outcome: "TrainingResult") -> Iterator[str]:
    kind = "held-out" if plan.held_out else "training"
    yield f"On {len(plan.held_out or plan.examples):,} {kind} samples:"
    before, after = outcome.before, outcome.after
    yield f"  loss      {before.loss:.4g} before, {after.loss:.4g} after"
    if before.accuracy is not None:
        yield f"  accuracy  {before.accuracy:.1%} before, {after.accuracy:.1%} after"


@contextmanager
def _progress() -> Iterator[Callable[[int, int, float], None]]:
    """A bar on a terminal. In a log, a line now and then."""
    if not sys.stderr.isatty():
        yield _logger()
        return
    from rich import progress
    from rich.console import Console

    columns = *progress.Progress.get_default_columns(), progress.MofNCompleteColumn()
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("starting onert", total=None)
        yield lambda done, total, loss: bar.update(
            task, completed=done, total=total, description=f"loss {loss:8.4g}"
        )


def _logger(seconds: float = 10) -> Callable[[int, int, float], None]:
    due = time.monotonic() + seconds

    def log(done: int, total: int, loss: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + seconds
            note(f"step {done:,} of {total:,}: loss {loss:.4g}")

    return log
