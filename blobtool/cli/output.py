"""What commands print: reports on stdout, remarks on stderr, and users' text as plain text."""

import json
import sys
from typing import Annotated

import typer

from blobtool.text import printable

__all__ = ["ForceFlag", "JsonFlag", "note", "print_json", "printable", "warn"]

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
ForceFlag = Annotated[
    bool, typer.Option("--force", help="Go on though the model is known to fail or answer wrongly.")
]


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def note(message: str) -> None:
    sys.stderr.write(f"{printable(message)}\n")  # In one call, so that threads' lines stay apart.


def warn(message: str) -> None:
    note(f"warning: {message}")
