import re
from typing import TYPE_CHECKING, Annotated

import typer

from blobtool.cli.remote import Answer, Limit, remote
from blobtool.cli.tables import listing, short

if TYPE_CHECKING:
    from blobtool.api.access import Event
    from blobtool.client import Client


@remote
def command(
    client: "Client",
    action: Annotated[str | None, typer.Option(help="Such as rollout.halted.")] = None,
    subject: Annotated[str | None, typer.Option(help="A model, a device or a rollout.")] = None,
    search: Annotated[str | None, typer.Option(help="Words that the event must hold.")] = None,
    limit: Limit = 50,
) -> Answer:
    """Show who did what in the service, newest first.

    Example: blobtool audit --action rollout.halted
    """
    events, headings = client.audit(action, subject, search), "time, who, action, subject, detail"
    return listing(events, headings, _row, "There is no such event.", limit)


def _row(event: "Event") -> list[object]:
    """What is empty or switched off is left out, unless the event made it so."""
    was = event.detail.get("was")
    changed = was if isinstance(was, dict) else {}
    given = {
        key: value
        for key, value in event.detail.items()
        if key in changed or (value is not False and value not in (None, "", [], {}))
    }
    detail = {key: _shortened(value) for key, value in given.items()}
    return [event.at, event.actor, event.action, event.subject, detail]


def _shortened(value: object) -> object:
    if isinstance(value, list):
        return [_shortened(item) for item in value]
    is_hash = isinstance(value, str) and re.fullmatch("[0-9a-f]{64}", value)
    return short(str(value)) if is_hash else value
