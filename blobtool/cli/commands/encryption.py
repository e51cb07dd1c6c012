from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from blobtool.cli.output import warn
from blobtool.cli.remote import Answer, group, remote
from blobtool.cli.tables import listing

if TYPE_CHECKING:
    from blobtool.client import Client

app = group(
    "Give the service the keys that it encrypts each product's updates with.",
    "blobtool encryption add doorbell.key --product doorbell",
)

Product = Annotated[str, typer.Option(metavar="NAME", help="As its firmware names it.")]


@app.command()
@remote
def add(
    client: "Client",
    file: Annotated[Path, typer.Argument(help="What `blobtool keygen --encryption` wrote.")],
    product: Product,
) -> Answer:
    """Add a key. From then on, no device of the product gets a plain update.

    Example: blobtool encryption add doorbell.key --product doorbell
    """
    from blobtool.update import load_encryption_key

    kept = client.encryption_keys.add(product, load_encryption_key(file).secret)
    for warning in kept.warnings:
        warn(warning)
    return Answer(
        kept, [f"Devices of {product} that hold key {kept.key_id} get encrypted updates."]
    )


@app.command("list")
@remote
def list_keys(client: "Client") -> Answer:
    """List the keys by their ids. The service never gives a key back.

    Example: blobtool encryption list
    """
    return listing(
        client.encryption_keys.list(),
        "product, key, added",
        lambda key: [key.product, key.key_id, key.created_at],
        "There is no encryption key, so updates go out in clear.",
    )


@app.command()
@remote
def remove(
    client: "Client",
    key_id: Annotated[str, typer.Argument(metavar="ID", help="From the list.")],
    product: Product,
    allow_plain: Annotated[
        bool, typer.Option("--allow-plain", help="Remove it although it is the product's last.")
    ] = False,
) -> Answer:
    """Remove a key. Devices that still hold it get no more updates.

    Example: blobtool encryption remove 1f0c9a6b52d3e847 --product doorbell
    """
    client.encryption_keys.remove(product, key_id, allow_plain=allow_plain)
    return Answer({"product": product, "key_id": key_id}, [f"Key {key_id} is removed."])
