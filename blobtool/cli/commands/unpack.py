"""`blobtool unpack`: the original model comes back out of a blob."""

from pathlib import Path
from typing import Annotated

import typer

from blobtool.cli.output import JsonFlag, print_json, printable
from blobtool.errors import BlobtoolError
from blobtool.files import write_file


def command(
    blob: Annotated[Path, typer.Argument(metavar="BLOB", help="A blob, or a .wof with --graph.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model to write.")],
    graph: Annotated[
        Path | None, typer.Option(help="The graph of a weights-only blob or a .wof.")
    ] = None,
    attachment: Annotated[
        str | None, typer.Option(metavar="NAME", help="Write this attached file instead.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Get the original model back from a blob, byte for byte.

    Example: blobtool unpack model.blob -o model.tflite
    """
    import hashlib

    from blobtool.blob import as_blob, load_blob, unpack
    from blobtool.blob.loading import load_source, naming

    if attachment is None:
        source, _ = load_source(blob, graph)
        with naming(blob):
            data = unpack(as_blob(source))
    else:
        files = load_blob(blob).attachments
        if attachment not in files:
            raise BlobtoolError(
                f"{blob} has no attached file {attachment}. It has: {', '.join(files) or 'none'}."
            )
        data = files[attachment]
    write_file(output, data)
    if json:
        print_json({"size": len(data), "sha256": hashlib.sha256(data).hexdigest()})
    else:
        print(printable(f"{output}: {len(data):,} bytes"))
