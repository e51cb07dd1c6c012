"""`blobtool inspect`: what is in a model, a blob or a patch."""

from pathlib import Path
from typing import Annotated

import typer

from blobtool.cli.output import JsonFlag, print_json, printable


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A model, a blob or a patch.")],
    json: JsonFlag = False,
) -> None:
    """Show what is in a model, a blob or a patch. A model is shown as its blob would be.

    Example: blobtool inspect model.blob
    """
    from blobtool.blob import as_blob, is_blob, manifest_of
    from blobtool.blob.inputs import read_input
    from blobtool.blob.loading import naming
    from blobtool.blob.report import document_lines, manifest_lines
    from blobtool.delta import describe_patch, is_patch

    data = read_input(file)
    with naming(file):
        if is_patch(data) and not is_blob(data):
            document = describe_patch(data)
            lines = document_lines(document)
        else:
            manifest = manifest_of(as_blob(data))
            document, lines = manifest.model_dump(mode="json"), manifest_lines(manifest)
    if json:
        print_json(document)
    else:
        print("\n".join(map(printable, lines)))
