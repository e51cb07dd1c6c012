from typing import TYPE_CHECKING

from blobtool.cli.remote import Answer, remote
from blobtool.cli.tables import listing, short

if TYPE_CHECKING:
    from blobtool.client import Client


@remote
def command(client: "Client") -> Answer:
    """List the service's models.

    Example: blobtool models --server http://127.0.0.1:8000 --token-file fleet/admin.token
    """
    return listing(
        client.models(),
        "name, versions, latest, created",
        lambda model: [model.name, model.versions, short(model.latest), model.created_at],
        "There is no model yet. Add one with `blobtool push`.",
    )
