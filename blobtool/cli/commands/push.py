import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from blobtool import values
from blobtool.cli.commands.versions import Label, Metric, Notes, Variant, announced
from blobtool.cli.remote import Answer, remote
from blobtool.errors import BlobtoolError
from blobtool.files import read_file
from blobtool.text import decode_text

if TYPE_CHECKING:
    from blobtool.client import Client


@remote
def command(
    client: "Client",
    file: Annotated[Path, typer.Argument(help="A model or a blob.")],
    model: Annotated[
        str, typer.Option("--model", "-m", metavar="NAME", help="It is created if it is new.")
    ],
    label: Label = None,
    variant: Variant = None,
    notes: Notes = None,
    metric: Metric = None,
    metrics_from: Annotated[
        Path | None, typer.Option(metavar="FILE", help="What `blobtool eval --json` printed.")
    ] = None,
    parent: Annotated[
        str | None,
        typer.Option(
            metavar="VERSION",
            help="What it was trained from, such as `fleet`. By default the latest.",
        ),
    ] = None,
    inherit: Annotated[
        bool, typer.Option(help="Pack a model with its parent's keys, files and self-test.")
    ] = True,
    commit: Annotated[str | None, typer.Option(help="The commit that it was made from.")] = None,
    run_url: Annotated[
        str | None, typer.Option(metavar="URL", help="A link to its training run.")
    ] = None,
    fitted_from: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The trained model that `blobtool fit` made it from."),
    ] = None,
) -> Answer:
    """Upload a version to the service. The same bytes again give the same version.

    Example: blobtool push v2.tflite --model kws --label 2.0 --metric accuracy=0.93
    """
    from blobtool.blob.inputs import extract_model, read_input
    from blobtool.blob.loading import naming

    data = read_input(file)
    if parent is None:  # With one, the file may be in a format that only the parent explains.
        with naming(file):
            data = extract_model(data)
    metrics = (_measured(metrics_from, data) if metrics_from else {}) | values.metrics(metric)
    version = client.versions.push(
        model,
        data,
        label=label,
        variant=variant,
        notes=notes,
        metrics=metrics,
        parent=parent,
        inherit=inherit,
        commit=commit or None,
        run_url=run_url or None,
        fitted_from=hashlib.sha256(read_input(fitted_from)).hexdigest() if fitted_from else None,
    )
    return announced(version)


def _measured(path: Path, data: bytes) -> dict[str, float]:
    from pydantic import BaseModel, ValidationError

    class EvalOutput(BaseModel):
        metrics: dict[str, float | None]
        sha256: str | None = None
        model_file: str | None = None

    try:
        report = EvalOutput.model_validate_json(decode_text(read_file(path)))
    except ValidationError as error:
        raise BlobtoolError(
            f"{path} has no metrics. Give a file with the output of `blobtool eval --json`."
        ) from error
    if (measured := {report.sha256, report.model_file} - {None}) and not measured & _hashes(data):
        raise BlobtoolError(
            f"the figures in {path} were measured on another model. Run `blobtool eval --json` "
            "on the file that you push."
        )
    return {name: value for name, value in report.metrics.items() if value is not None}


def _hashes(data: bytes) -> set[str]:
    """Of the file, and of the model in it."""
    from blobtool.blob import as_blob, unpack

    blob = as_blob(data)
    model = data if blob.options.weights_only else unpack(blob)
    return {blob.sha256, hashlib.sha256(model).hexdigest()}
