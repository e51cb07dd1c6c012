from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from blobtool.cli.output import JsonFlag, note
from service.cli.options import DataFolder
from service.cli.summary import report_backup


def command(
    backup: Annotated[Path, typer.Argument(help="A file from `blob-service backup`.")],
    data: DataFolder = None,
    as_json: JsonFlag = False,
) -> None:
    """Fill a new service from a backup. Its tokens work as before, and DIR/admin.token is new.

    It offers nothing until an operator resumes what it lists as paused. The database and the
    store may be of other kinds than those that were saved.

    Example: blob-service restore fleet.zip --data restored
    """
    from service.core.reach import CONSOLE
    from service.core.settings import load_settings
    from service.core.tables import InstanceRow
    from service.startup import NEEDS_COMMAND, connect, write_admin_token
    from service.upkeep.restoring import restore_backup

    with closing(connect(load_settings(data=data))) as context:
        index, held = restore_backup(context, backup)
        with context.writing(CONSOLE) as tx:
            write_admin_token(tx)
            instance = tx.session.get(InstanceRow, 1)
            if instance and instance.signs_by_command and not context.settings.signing_command:
                note(f"The backup holds no signing key for this service. {NEEDS_COMMAND}")
    report_backup("Restored", backup, index, as_json, held)
