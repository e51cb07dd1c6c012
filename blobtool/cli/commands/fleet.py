from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from blobtool.cli.remote import Answer, remote
from blobtool.cli.tables import share_of_full, short, table
from blobtool.text import counted

if TYPE_CHECKING:
    from blobtool.api.devices import Fleet
    from blobtool.client import Client


@remote
def command(
    client: "Client",
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with all that a restore has paused.")
    ] = False,
) -> Answer:
    """Show which versions are in the field, and how many devices are in trouble.

    Example: blobtool fleet
    """
    said = []
    if resume:
        held = client.resume_fleet()
        said = [f"Resumed {held.as_list()}." if held else "Nothing was paused by a restore."]
    fleet = client.fleet()
    return Answer(fleet, [*said, *_lines(fleet)])


def _lines(fleet: "Fleet") -> Iterator[str]:
    trouble = f"{fleet.failing:,} failing, {fleet.silent:,} silent, {fleet.blocked:,} blocked"
    yield f"{counted(fleet.devices, 'device')}: {trouble}"
    for number in fleet.halted:
        yield f"Rollout {number} is halted. `blobtool rollouts show {number}` says why."
    if fleet.versions:
        rows = (
            [v.devices, v.model, v.number, v.label, short(v.sha256) or "empty"]
            for v in fleet.versions
        )
        yield from table("devices, model, version, label, hash", rows)
    if fleet.bytes_full:
        yield f"Updates took {share_of_full(fleet.bytes_sent, fleet.bytes_full)}."
    if fleet.held:
        yield fleet.held.in_words()
