"""A token or a webhook's secret, which the service shows only once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from blobtool.cli.output import note
from blobtool.errors import BlobtoolError
from blobtool.files import write_file

SecretFile = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="Write it to a new file that only you can read."),
]


@contextmanager
def secret_lines(output: Path | None) -> Iterator[Callable[[str, str], list[str]]]:
    """The file is tried before the secret is made, since a secret that is lost stays lost."""

    def keep(secret: str, what: str) -> list[str]:
        if output is None:
            note(f"This is {what}. It is not shown again.")
            return [secret]
        write_file(output, f"{secret}\n".encode(), private=True)
        return [f"Wrote {what} to {output}."]

    if output is None:
        yield keep
        return
    if output.exists():
        raise BlobtoolError(f"{output} exists, and may hold a secret. Remove it, or name another.")
    write_file(output, b"", private=True)
    try:
        yield keep
    except BaseException:
        output.unlink()
        raise
