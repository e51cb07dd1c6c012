"""`blobtool train-config`: which operators train, and how."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from blobtool.cli.commands import _training as shared
from blobtool.cli.output import JsonFlag, print_json, printable, warn
from blobtool.files import write_files

_SETTINGS = (
    "train optimizer learning_rate beta1 beta2 epsilon loss from_logits reduction batch_size epochs"
)


def command(
    model: Annotated[Path, Argument(help="A .circle, a .tflite or a blob.")],
    parameters: Annotated[
        Path | None, Argument(help="circle_plus_gen's JSON file. Options override it.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The circle+ to write. A .blob is packed.")
    ] = None,
    train: shared.Train = None,
    optimizer: shared.Optimizer = None,
    learning_rate: shared.LearningRate = None,
    beta1: Annotated[float | None, Option(help="Adam's. Default: 0.9.")] = None,
    beta2: Annotated[float | None, Option(help="Adam's. Default: 0.999.")] = None,
    epsilon: Annotated[float | None, Option(help="Adam's. Default: 1e-7.")] = None,
    loss: shared.Loss = None,
    from_logits: Annotated[bool | None, Option(help="The outputs are no probabilities.")] = None,
    reduction: shared.Reduction = None,
    batch_size: shared.BatchSize = None,
    epochs: shared.Epochs = None,
    micro_config: Annotated[
        Path | None, Option(metavar="FILE", help="Write onert-micro's training config file.")
    ] = None,
    rank: Annotated[
        list[str] | None,
        Option(
            metavar="[OPERATORS=]RANK",
            help="For that file: all, bias, or a convolution's upper or lower channels.",
        ),
    ] = None,
    estimate: Annotated[
        bool, Option("--estimate", help="List patch size and memory for each choice of layers.")
    ] = False,
    change: Annotated[
        str, Option(metavar="PERCENT", help="For estimates: how far the weights will move.")
    ] = "5%",
    as_json: JsonFlag = False,
) -> None:
    """Choose which operators train and how, in a circle+. Without options, show the settings.

    What you do not give stays as the model has it. onert-micro crashes if it has a config file,
    Adam and frozen weights, so there the default is SGD. It also crashes on the ranks upper and
    lower in a fully-connected layer. Both are refused.

    Example: blobtool train-config model.circle --train last2 -o plus.circle
    """
    options = {name: value for name, value in locals().items() if name in _SETTINGS.split()}
    changes = parameters is not None or any(value is not None for value in options.values())
    if changes and not (output or micro_config or estimate):
        raise BadParameter(
            "give -o PLUS.circle to write these settings, or --estimate to try them."
        )
    if rank and not (micro_config or estimate):
        raise BadParameter("a circle+ cannot hold ranks. Add --micro-config FILE.")
    moved = _share(change)
    shared.require_apart([micro_config], [model, parameters, output])
    shared.require_apart([output], [parameters])

    from blobtool.cli.commands._train_config import TrainConfig

    job = TrainConfig(model, moved)
    if changes or output or micro_config or rank:
        job.change(parameters, options, rank or [], for_micro=micro_config is not None)
    files = job.files(output, micro_config)
    write_files(files, in_place=[output] if output else [])  # New settings lose no weights.
    if as_json:
        print_json(job.to_json(estimate) | {"files": [str(path) for path in files]})
    else:
        wrote = [f"Wrote {path} ({len(data):,} bytes)." for path, data in files.items()]
        print("\n".join(map(printable, [*job.lines(estimate), *wrote])))
    for warning in job.warnings:
        warn(warning)


def _share(text: str) -> float:
    number, sign, rest = text.partition("%")
    try:
        if sign and not rest.strip() and 0 < (share := float(number) / 100) <= 10:
            return share
    except ValueError:
        pass
    raise BadParameter("give --change as a percentage above 0 and up to 1000, like 5%.")
