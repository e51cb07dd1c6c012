from typing import TYPE_CHECKING, Annotated

import typer

from blobtool.cli.remote import Answer, remote
from blobtool.cli.tables import short
from blobtool.text import counted

if TYPE_CHECKING:
    from blobtool.client import Client


@remote
def command(
    client: "Client",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would go.")] = False,
) -> Answer:
    """Remove retired versions that no device needs from the service, with their patches.

    Example: blobtool gc --dry-run
    """
    garbage = client.collect_garbage(dry_run=dry_run)
    what = f"{counted(len(garbage.versions), 'version')} and {counted(garbage.deltas, 'delta')}"
    done = f"{'Would remove' if dry_run else 'Removed'} {what}: {garbage.bytes:,} bytes."
    kept = [f"Kept {short(sha256)}: {why}" for sha256, why in garbage.kept.items()]
    return Answer(garbage, [done, *kept])
