from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from blobtool import values
from blobtool.cli.commands.versions import Label, Metric, Notes, announced
from blobtool.cli.remote import Answer, remote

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
    notes: Notes = None,
    metric: Metric = None,
    parent: Annotated[
        str | None,
        typer.Option(
            metavar="VERSION",
            help="What it was trained from; by default the latest. A model is packed like the "
            "parent that you name, with its keys.",
        ),
    ] = None,
) -> Answer:
    """Upload a version to the service. The same bytes again give the same version.

    Example: blobtool push v2.tflite --model kws --label 2.0 --metric accuracy=0.93
    """
    from blobtool.blob.inputs import extract_model, read_input
    from blobtool.blob.loading import naming

    metrics, data = values.metrics(metric), read_input(file)
    if parent is None:  # With one, the file may be in a format that only the parent explains.
        with naming(file):
            data = extract_model(data)
    return announced(
        client.versions.push(model, data, label=label, notes=notes, parent=parent, metrics=metrics)
    )
