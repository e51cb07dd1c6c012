from typing import TYPE_CHECKING, Annotated, Literal

import typer

from blobtool import values
from blobtool.cli.commands._secrets import SecretFile, secret_lines
from blobtool.cli.output import warn
from blobtool.cli.remote import Answer, group, remote
from blobtool.cli.tables import listing
from blobtool.errors import BlobtoolError

if TYPE_CHECKING:
    from blobtool.client import Client

app = group(
    "Make and revoke the tokens of people, gateways and factories.",
    "blobtool tokens create hall --role gateway -o hall.token",
)


@app.command()
@remote
def create(
    client: "Client",
    name: Annotated[str, typer.Argument(help="Whose it is. The audit log shows this.")],
    role: Annotated[
        Literal["viewer", "publisher", "operator", "admin", "gateway", "enrolment"],
        typer.Option(help="Each of the first four may do what those before it may."),
    ],
    expires: Annotated[str | None, typer.Option(metavar="TIME", help="Such as 30d.")] = None,
    uses: Annotated[
        int | None, typer.Option(min=1, help="How many devices it may enrol or register.")
    ] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Given to those devices.")] = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Limit it to this model. Repeatable.")
    ] = None,
    product: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Limit it to this product. Repeatable.")
    ] = None,
    needs_approval: Annotated[
        bool, typer.Option("--needs-approval", help="Another token must approve its rollouts.")
    ] = False,
    output: SecretFile = None,
) -> Answer:
    """Make a token. It is shown once.

    Example: blobtool tokens create ci --role publisher --model kws --expires 90d
    """
    from blobtool.api.access import NewToken

    life = None if expires is None else values.seconds(expires)
    wanted = NewToken(
        name=name,
        role=role,
        expires_in_seconds=life,
        uses=uses,
        tags=values.split(tag),
        models=[name.strip() for names in model or [] for name in names.split(",")],
        products=product or [],
        needs_approval=needs_approval,
    )
    known = {each.name for each in client.models()} if wanted.models else set()
    for unknown in sorted({*wanted.models} - known):
        warn(f"there is no model {unknown} yet. Check its spelling.")
    with secret_lines(output) as keep:
        issued = client.tokens.create(wanted)
        return Answer(issued, keep(issued.token, f"the {role} token {name}"))


@app.command("list")
@remote
def list_tokens(client: "Client") -> Answer:
    """List the tokens, without their secrets.

    Example: blobtool tokens list
    """
    return listing(
        client.tokens.list(),
        "id, name, role, expires, uses left, tags, models, products, remarks",
        lambda t: [
            str(t.id),
            t.name,
            t.role,
            t.expires_at,
            t.uses_left,
            t.tags,
            t.models,
            t.products,
            "revoked" if t.revoked else "needs approval" * t.needs_approval,
        ],
        "There is no token.",
    )


@app.command()
@remote
def revoke(
    client: "Client", which: Annotated[str, typer.Argument(metavar="ID|NAME", help="The token.")]
) -> Answer:
    """Make a token stop working.

    Example: blobtool tokens revoke ci
    """
    tokens = list(client.tokens.list())
    found = [token for token in tokens if str(token.id) == which]
    found = found or [token for token in tokens if token.name == which and not token.revoked]
    if not found:
        raise BlobtoolError(
            f"there is no working token {which}. `blobtool tokens list` shows them."
        )
    if len(found) > 1:
        ids = ", ".join(str(token.id) for token in found)
        raise BlobtoolError(f"several tokens are called {which}. Give one of their ids: {ids}.")
    client.tokens.revoke(found[0].id)
    revoked = found[0].model_copy(update={"revoked": True})
    return Answer(revoked, [f"Token {revoked.id} ({revoked.name}) is revoked."])


@app.command()
@remote
def whoami(client: "Client") -> Answer:
    """Show the name and the role of the token in use.

    Example: blobtool tokens whoami
    """
    identity = client.whoami()
    return Answer(identity, [f"{identity.name}, with the role {identity.role} at {client.server}"])
