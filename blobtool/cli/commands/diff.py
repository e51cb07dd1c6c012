"""`blobtool diff`: the patch between two versions, and what it consists of."""

from pathlib import Path
from typing import Annotated

import typer

from blobtool.cli.output import JsonFlag, print_json
from blobtool.files import write_file


def command(
    old: Annotated[Path, typer.Argument(help="The version that devices have.")],
    new: Annotated[Path, typer.Argument(help="The version that they should get.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The patch to write.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Make the lossless patch from one model or blob to another.

    Example: blobtool diff v1.tflite v2.tflite -o update.patch
    """
    from blobtool.delta import describe_patch, diff
    from blobtool.delta.loading import load_pair

    before, after = load_pair(old, new)
    patch = diff(before, after)
    if output:
        write_file(output, patch)
    if json:
        print_json(describe_patch(patch))
    else:
        print(f"{len(patch):,} bytes, {len(patch) / len(after.data):.1%} of the new blob")
