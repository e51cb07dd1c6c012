from typing import TYPE_CHECKING, Annotated

import typer

from blobtool.cli.remote import Answer, remote
from blobtool.cli.tables import listing, short

if TYPE_CHECKING:
    from blobtool.client import Client


@remote
def command(
    client: "Client",
    rename: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="OLD NEW", help="Its versions and rollouts follow it."),
    ] = None,
    remove: Annotated[
        str | None, typer.Option(metavar="NAME", help="Delete one that the fleet has no use for.")
    ] = None,
) -> Answer:
    """List the service's models, or rename or remove a mistaken one.

    Example: blobtool models --server http://127.0.0.1:8000 --token-file fleet/admin.token
    """
    if rename and remove:
        raise typer.BadParameter("give --rename or --remove, not both.")
    if rename:
        return Answer(client.rename_model(*rename), [f"{rename[0]} is now {rename[1]}."])
    if remove:
        client.remove_model(remove)
        return Answer({"removed": remove}, [f"{remove} is removed, with its versions."])
    return listing(
        client.models(),
        "name, versions, latest, created",
        lambda model: [model.name, model.versions, short(model.latest), model.created_at],
        "There is no model yet. Add one with `blobtool push`.",
    )
