"""The options and the reports that the training commands share."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

from blobtool.cli.output import print_json, printable, warn
from blobtool.errors import BlobtoolError
from blobtool.files import write_file

if TYPE_CHECKING:
    from blobtool.blob import Blob
    from blobtool.model import Model, Tensor
    from blobtool.training import TrainedState
    from blobtool.training.settings import TrainingSettings

Output = Annotated[
    Path, Option("--output", "-o", help="The blob to write, or the model if it is named like one.")
]
Train = Annotated[
    str | None, Option(metavar="OPERATORS", help="Like all, none, last2 or 1-5,7,9. From 0.")
]
Optimizer = Annotated[str | None, Option(metavar="sgd|adam", help="Default: adam.")]
LearningRate = Annotated[float | None, Option("--learning-rate", "--lr", help="Default: 0.001.")]
Loss = Annotated[
    str | None,
    Option(metavar="cce|mse|sparse-cce", help="Default: cce for a classifier, else mse."),
]
Reduction = Annotated[
    str | None, Option(metavar="mean|sum", help="Of the loss over a batch. Default: mean.")
]
BatchSize = Annotated[int | None, Option("--batch-size", "--batch", min=1, help="Default: 32.")]
Epochs = Annotated[int | None, Option(min=1, help="Default: 10.")]


def overridden(
    settings: "TrainingSettings", model: "Model", options: Mapping[str, Any]
) -> "TrainingSettings":
    """`options` are the command's, by the names of the settings, with None where not given."""
    from blobtool.training.parameters import parse_word
    from blobtool.values import parse_operators

    given = {name: value for name, value in options.items() if value is not None}
    if "train" in given:
        count = len(model.subgraphs[0].operators)
        given["trainable_ops"] = tuple(parse_operators(given.pop("train"), count))
    try:
        for name in given.keys() & {"optimizer", "loss", "reduction"}:
            given[name] = parse_word(name, given[name])
        replace(type(settings)(), **given).checked()
    except BlobtoolError as error:
        raise BadParameter(str(error)) from error
    return replace(settings, **given)


def load_child(base: "Blob", path: Path) -> tuple["Blob", "TrainedState", list[str]]:
    """The version that a file of trained weights makes, what the file held, and doubts."""
    from blobtool.blob.inputs import read_input
    from blobtool.blob.loading import naming
    from blobtool.training.checkpoints import completed, doubts, read_trained
    from blobtool.training.weights import with_weights

    data = read_input(path)
    with naming(path):
        whole = completed(base, data)
        trained = read_trained(whole, data)
        child = with_weights(whole, trained.weights)
    found = doubts(base, child) if whole is base else []
    return child, trained, [f"{path}: {doubt}" for doubt in found]


def require_apart(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise BlobtoolError(f"{path} is named twice, and one would be lost. Choose another.")
        taken.add(path.resolve())


def holds_model(path: Path, format: str) -> bool:
    """Whether a file of this name should hold a plain model, rather than its blob."""
    kind = path.suffix.lower()[1:]
    if kind in ("circle", "tflite") and kind != format:
        raise BlobtoolError(f"the result is a {format} model. Name it .{format} or .blob.")
    return kind == format


def write_version(path: Path, blob: "Blob") -> dict[str, Any]:
    """Returns what a report says of the version."""
    from blobtool.blob import unpack

    write_file(path, unpack(blob) if holds_model(path, blob.format) else blob.data)
    return {"output": str(path), "sha256": blob.sha256, "size": len(blob.data)}


def changed_tensors(base: "Blob", child: "Blob") -> list["Tensor"]:
    before = {tensor.place: bytes(tensor.data.of(base.data)) for tensor in base.table}
    return [t for t in child.table if before.get(t.place) != bytes(t.data.of(child.data))]


def report_version(
    facts: dict[str, Any], changed: list["Tensor"], how: str, warnings: list[str], as_json: bool
) -> None:
    for warning in warnings:
        warn(warning)
    if as_json:
        tensors = [{"index": t.index, "name": t.name, "size": t.data.size} for t in changed]
        print_json(facts | {"changed": tensors, "warnings": warnings})
        return
    size = sum(tensor.data.size for tensor in changed)
    tensors_changed = f"{len(changed)} tensor{'s' * (len(changed) != 1)} changed ({size:,} bytes)"
    version = f"version {facts['sha256'][:12]}"
    print(printable(f"Wrote {facts['output']}, {version}: {how}; {tensors_changed}."))
