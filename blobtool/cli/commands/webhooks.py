from typing import TYPE_CHECKING, Annotated

import typer

from blobtool import values
from blobtool.cli.commands._secrets import SecretFile, secret_lines
from blobtool.cli.remote import Answer, Limit, group, remote
from blobtool.cli.tables import listing

if TYPE_CHECKING:
    from blobtool.client import Client

app = group(
    "Have the service tell another system what happens.",
    "blobtool webhooks add https://ops.example.com/hook --event rollout.halted",
)

Id = Annotated[int, typer.Argument(metavar="ID", min=1, help="As `webhooks list` shows it.")]


@app.command()
@remote
def add(
    client: "Client",
    url: Annotated[str, typer.Argument(help="Where events are posted.")],
    event: Annotated[
        list[str] | None,
        typer.Option(help="Repeatable; * matches anything. By default rollout.* and version.*."),
    ] = None,
    output: SecretFile = None,
) -> Answer:
    """Add a webhook, and show the secret that its deliveries are signed with.

    Example: blobtool webhooks add https://ops.example.com/hook -o hook.secret
    """
    from blobtool.api.access import NewWebhook

    events = {"events": values.split(event)} if event else {}
    wanted = NewWebhook.model_validate({"url": url, **events})
    with secret_lines(output) as keep:
        issued = client.webhooks.add(wanted)
        return Answer(issued, keep(issued.secret, f"the secret of webhook {issued.id}"))


@app.command("list")
@remote
def list_webhooks(client: "Client") -> Answer:
    """List the webhooks.

    Example: blobtool webhooks list
    """
    return listing(
        client.webhooks.list(),
        "id, url, events",
        lambda hook: [str(hook.id), hook.url, hook.events],
        "There is no webhook.",
    )


@app.command()
@remote
def deliveries(client: "Client", id: Id, limit: Limit = 100) -> Answer:
    """List what was sent to a webhook, and what went wrong.

    Example: blobtool webhooks deliveries 1
    """
    return listing(
        client.webhooks.deliveries(id),
        "event, state, tries, error",
        lambda sent: [str(sent.event), sent.state, sent.tries, sent.error or ""],
        "Nothing has been sent yet.",
        limit,
    )


@app.command()
@remote
def remove(client: "Client", id: Id) -> Answer:
    """Remove a webhook.

    Example: blobtool webhooks remove 1
    """
    client.webhooks.remove(id)
    return Answer({"id": id}, [f"Webhook {id} is removed."])
