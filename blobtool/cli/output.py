"""What commands print: reports on stdout, remarks on stderr, and users' text as plain text."""

import json
import sys
from typing import Annotated

import typer

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]


def printable(text: str) -> str:
    """Escape the characters that would break a line or steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def note(message: str) -> None:
    print(printable(message), file=sys.stderr)


def warn(message: str) -> None:
    note(f"warning: {message}")
