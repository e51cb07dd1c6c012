from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from blobtool import values
from blobtool.cli.commands._device_views import (
    after_unpinning,
    attempt_listing,
    device_lines,
    device_listing,
)
from blobtool.cli.commands._secrets import SecretFile, secret_lines
from blobtool.cli.commands.versions import REF
from blobtool.cli.output import warn
from blobtool.cli.remote import Answer, Limit, group, remote
from blobtool.cli.tables import short
from blobtool.errors import BlobtoolError
from blobtool.files import read_file, write_file

if TYPE_CHECKING:
    from blobtool.api.devices import DeviceDetail
    from blobtool.client import Client

app = group("List, tag, import and pin the fleet's devices.", "blobtool devices list --tag lab")

_MAX_CSV_SIZE = 1 << 30
Name = Annotated[str, typer.Argument(metavar="DEVICE", help="The device's name.")]
Names = Annotated[list[str], typer.Argument(metavar="DEVICE...", help="One name, or several.")]
Tags = Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="Repeatable.")]
Attributes = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Likewise.")
]
Partition = Annotated[str | None, typer.Option(help="For a device that has several.")]


@app.command("list")
@remote
def list_devices(
    client: "Client",
    search: Annotated[
        str | None, typer.Argument(help="Parts of a name, tag, attribute or model.")
    ] = None,
    tag: Tags = None,
    runs: Annotated[
        str | None, typer.Option(metavar="MODEL:VERSION", help="Or a version's whole hash.")
    ] = None,
    health: Annotated[
        Literal["failing", "silent", "blocked", "unreported", "revoked"] | None,
        typer.Option(help="Only those in this trouble."),
    ] = None,
    limit: Limit = 100,
) -> Answer:
    """List devices by name.

    Example: blobtool devices list --tag lab --health failing
    """
    if runs and ":" in runs:
        runs = client.versions.get(*runs.split(":", 1)).sha256
    found = client.devices.list(search=search, tags=values.split(tag), active=runs, health=health)
    return device_listing(found, limit)


@app.command()
@remote
def show(client: "Client", name: Name) -> Answer:
    """Show what a device runs, and why its last update failed if it did.

    Example: blobtool devices show door-7
    """
    device = client.devices.get(name)
    return Answer(device, device_lines(device))


@app.command()
@remote
def history(client: "Client", name: Name, limit: Limit = 100) -> Answer:
    """List a device's updates, newest first.

    Example: blobtool devices history door-7
    """
    return attempt_listing(client.devices.history(name), limit)


@app.command()
@remote
def add(client: "Client", name: Name, tag: Tags = None, attribute: Attributes = None) -> Answer:
    """List a device before it first connects, so that it has its tags from the start.

    Example: blobtool devices add door-7 --tag lab --set region=eu
    """
    from blobtool.api.devices import NewDevice

    wanted = NewDevice(name=name, tags=values.split(tag), attributes=values.pairs(attribute))
    return Answer(client.devices.add(wanted), [f"Added {name}."])


@app.command("tag")
@remote
def tag_devices(
    client: "Client",
    names: Names,
    add: Annotated[list[str] | None, typer.Option(metavar="TAG", help="Repeatable.")] = None,
    remove: Annotated[list[str] | None, typer.Option(metavar="TAG", help="Likewise.")] = None,
    attribute: Attributes = None,
    unset: Annotated[list[str] | None, typer.Option(metavar="KEY", help="Likewise.")] = None,
) -> Answer:
    """Add and remove tags and attributes. The others stay.

    Example: blobtool devices tag door-7 door-8 --add canary --set region=eu
    """
    from blobtool.api.devices import DeviceChange, DeviceLabels

    if not (add or remove or attribute or unset):
        raise typer.BadParameter("give --add, --remove, --set or --unset.")
    pairs, dropped = values.pairs(attribute), values.split(unset)

    def change(device: "DeviceDetail") -> "DeviceDetail":
        tags = sorted({*device.tags, *values.split(add)} - {*values.split(remove)})
        kept = {key: value for key, value in device.attributes.items() if key not in dropped}
        was = DeviceLabels(tags=device.tags, attributes=device.attributes)
        wanted = DeviceChange(tags=tags, attributes=kept | pairs, was=was)
        return client.devices.change(device.name, wanted)

    def line(device: "DeviceDetail") -> str:
        labels = [*device.tags, *map("=".join, device.attributes.items())]
        return f"has {', '.join(labels) or 'no tags'}"

    return _each(client, names, change, line)


@app.command()
@remote
def pin(
    client: "Client",
    names: Names,
    model: Annotated[str, typer.Option("--model", "-m", metavar="NAME", help="The model.")],
    version: Annotated[str, typer.Option("--version", metavar="VERSION", help=REF)] = "latest",
    partition: Partition = None,
    force: Annotated[
        bool, typer.Option("--force", help="Send it although it is known to answer wrongly.")
    ] = False,
) -> Answer:
    """Assign a version to devices, above any rollout. They stay on it until `unpin`.

    Example: blobtool devices pin door-7 --model kws --version 2.0
    """
    from blobtool.api.devices import Pin

    found = client.versions.get(model, version)
    wanted = Pin(model=model, version=version, partition=partition, force=force)
    newest = next((one for one in client.rollouts.list() if found.sha256 in one.builds), None)
    if newest and newest.state == "rolled_back":
        warn(f"this version was rolled back in rollout {newest.id}.")
    said = f"is pinned to version {found.number} of {model} ({short(found.sha256)})"
    return _each(client, names, lambda d: client.devices.pin(d.name, wanted), lambda _: said)


@app.command()
@remote
def unpin(client: "Client", names: Names, partition: Partition = None) -> Answer:
    """Let devices follow rollouts again.

    Example: blobtool devices unpin door-7
    """
    lifted: dict[str, list[str]] = {}

    def lift(device: "DeviceDetail") -> "DeviceDetail":
        pinned = (state.name for state in device.partitions if state.pinned)
        lifted[device.name] = [name for name in pinned if partition in (None, name)]
        return client.devices.unpin(device.name, partition)

    def line(device: "DeviceDetail") -> str:
        if not lifted[device.name]:
            return f"has no pin on {partition}" if partition else "was not pinned"
        states = (state for state in device.partitions if state.name in lifted[device.name])
        fates = [after_unpinning(device, state) for state in states if not device.revoked]
        return ". ".join(["is unpinned", *fates])

    return _each(client, names, lift, line)


@app.command()
@remote
def move(
    client: "Client",
    names: Names,
    gateway: Annotated[str, typer.Option(metavar="NAME", help="The name of its token.")],
) -> Answer:
    """Put devices behind another gateway.

    Example: blobtool devices move door-7 --gateway hall-2
    """
    from blobtool.api.devices import DeviceChange

    change, said = DeviceChange(gateway=gateway), f"is behind {gateway}"
    return _each(client, names, lambda d: client.devices.change(d.name, change), lambda _: said)


@app.command()
@remote
def revoke(client: "Client", names: Names) -> Answer:
    """Shut devices out, as when they are stolen.

    Example: blobtool devices revoke door-7
    """
    return _each(client, names, lambda d: client.devices.revoke(d.name), lambda _: "is revoked")


@app.command()
@remote
def reinstate(client: "Client", names: Names) -> Answer:
    """Let revoked devices enrol or register again.

    Example: blobtool devices reinstate door-7
    """
    return _each(client, names, lambda d: client.devices.reinstate(d.name), lambda _: "may return")


@app.command()
@remote
def remove(client: "Client", names: Names) -> Answer:
    """Forget devices and their history. One that is still on a gateway comes back as new.

    Example: blobtool devices remove door-7
    """

    def forget(device: "DeviceDetail") -> "DeviceDetail":
        client.devices.remove(device.name)
        return device

    return _each(client, names, forget, lambda _: "is removed")


@app.command("token")
@remote
def issue_token(client: "Client", name: Name, output: SecretFile = None) -> Answer:
    """Make the token of a device that talks HTTP itself. Its old one stops working.

    Example: blobtool devices token door-7 -o door-7.token
    """
    with secret_lines(output) as keep:
        issued = client.devices.issue_token(name)
        return Answer(issued, keep(issued.token, f"the token of {name}"))


@app.command("import")
@remote
def import_devices(
    client: "Client",
    file: Annotated[Path, typer.Argument(help="CSV with the columns name, tags and any others.")],
) -> Answer:
    """Add or update devices from a spreadsheet. If a row is wrong, nothing is imported.

    Example: blobtool devices import devices.csv
    """
    done = client.devices.import_csv(read_file(file, _MAX_CSV_SIZE))
    counts = f"{done.created:,} added, {done.updated:,} updated, {done.unchanged:,} unchanged"
    return Answer(done, [f"Devices: {counts}."])


@app.command("export")
@remote
def export_devices(
    client: "Client",
    output: Annotated[Path, typer.Option("--output", "-o", help="The CSV file to write.")],
) -> Answer:
    """Write every device to a spreadsheet that `import` reads back.

    Example: blobtool devices export -o devices.csv
    """
    write_file(output, data := client.devices.export_csv())
    return Answer({"output": str(output), "size": len(data)}, [f"Wrote {output}."])


def _each(
    client: "Client",
    names: list[str],
    change: Callable[["DeviceDetail"], "DeviceDetail"],
    line: Callable[["DeviceDetail"], str],
) -> Answer:
    """All are looked up first, so a misspelt name changes nothing."""
    changed, failure = [], None
    for device in [client.devices.get(name) for name in dict.fromkeys(names)]:
        try:
            changed.append(change(device))
        except BlobtoolError as error:
            if not changed:
                raise
            failure = f"stopped at {device.name}: {error}"
            break
    return Answer(changed, [f"{device.name} {line(device)}." for device in changed], failure)
