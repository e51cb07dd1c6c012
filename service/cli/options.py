"""Options that several subcommands share."""

from pathlib import Path
from typing import Annotated

import typer

DataFolder = Annotated[
    Path | None,
    typer.Option(
        "--data",
        metavar="DIR",
        help="The service's folder. Default: blob-data, or $BLOB_SERVICE_DATA.",
    ),
]
