from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from blobtool.cli.output import JsonFlag
from service.cli.options import DataFolder
from service.cli.summary import report_backup


def command(
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    data: DataFolder = None,
    as_json: JsonFlag = False,
) -> None:
    """Save the database, the files and the signing key in one file. The service may be running.

    If the service was started with BLOB_SERVICE_SIGNING_KEY, set that here too.

    Example: blob-service backup --data fleet -o fleet.zip
    """
    from service.core.settings import load_settings
    from service.startup import open_context, require_existing
    from service.upkeep.saving import save_backup

    settings = load_settings(data=data)
    require_existing(settings)
    with closing(open_context(settings)) as context:
        report_backup("Saved", output, save_backup(context, output), as_json)
