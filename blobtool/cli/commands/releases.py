from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from blobtool.cli.remote import Answer, Limit, group, remote
from blobtool.cli.tables import listing, short
from blobtool.files import read_file, write_file

if TYPE_CHECKING:
    from blobtool.api.registry import ReleaseInfo
    from blobtool.client import Client

app = group(
    "Upload or withdraw signed releases, or get the service's own key.",
    "blobtool releases push v2.release",
)


@app.command()
@remote
def push(
    client: "Client", file: Annotated[Path, typer.Argument(help="What `blobtool sign` wrote.")]
) -> Answer:
    """Upload a signed release of a version that the service has.

    Example: blobtool releases push v2.release
    """
    from blobtool.blob.loading import naming
    from blobtool.release import Release, release_size

    data = read_file(file)
    with naming(file):
        Release.parse(data)  # A private key that is named by mistake must not leave this computer.
    kept = client.releases.push(data[: release_size(data)])
    what = f"{short(kept.sha256)} for {kept.product}/{kept.partition}"
    return Answer(kept, [f"The service has the release of {what}, sequence {kept.sequence}."])


@app.command("list")
@remote
def list_releases(client: "Client", limit: Limit = 100) -> Answer:
    """List the releases, whoever signed them.

    Example: blobtool releases list
    """

    def row(r: "ReleaseInfo") -> list[object]:
        subject = [str(r.id), short(r.sha256), r.product, r.partition]
        return [*subject, r.sequence, r.key_id, r.signed_by, "withdrawn" * r.withdrawn]

    return listing(
        client.releases.list(),
        "id, version, product, partition, sequence, key, signed by, remarks",
        row,
        "There is no release yet.",
        limit,
    )


@app.command()
@remote
def withdraw(
    client: "Client", id: Annotated[int, typer.Argument(metavar="ID", help="From the list.")]
) -> Answer:
    """Stop serving a release. Devices that have it keep their model.

    Example: blobtool releases withdraw 7
    """
    return Answer(client.releases.withdraw(id), [f"Release {id} is withdrawn."])


@app.command()
@remote
def key(
    client: "Client",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="NAME.pub", help="The file to write.")
    ] = None,
) -> Answer:
    """Get the public key that the service signs with, for devices to trust.

    Example: blobtool releases key -o service.pub
    """
    found = client.releases.signing_key()
    if output is None:
        return Answer(found, found.public_key.splitlines())
    write_file(output, found.public_key.encode())
    return Answer(found, [f"Wrote {output}: key {found.key_id}."])
