from typing import Annotated

import typer

from blobtool.cli.output import ForceFlag, JsonFlag
from device_agent.cli import options


def command(
    port: options.Ports = None,
    partition: options.PartitionName = None,
    to: Annotated[
        str | None, typer.Option(metavar="HASH", help="Any model that was flashed from here.")
    ] = None,
    key: options.Key = None,
    sequence: options.Sequence = None,
    encrypt: options.Encrypt = None,
    force: ForceFlag = False,
    dry_run: options.DryRun = False,
    wait: options.Wait = 30,
    baud: options.Baud = 115200,
    dtr: options.Dtr = True,
    timeout: options.Timeout = 5,
    as_json: JsonFlag = False,
) -> None:
    """Go back to the model that the device ran before this one.

    It is sent as a new release, so a device that holds a key needs --key.

    Example: blob-agent rollback --port /dev/ttyACM0 --key factory.pem
    """
    if sequence is not None and not key:
        raise typer.BadParameter("--sequence needs --key.")

    from blobtool.release import load_private_key
    from blobtool.update import load_encryption_key
    from device_agent.bench.request import FlashRequest, ModelFile
    from device_agent.cli.flash_run import flash_all, report

    request = FlashRequest(
        partition=partition,
        key=load_private_key(key) if key else None,
        encryption_key=load_encryption_key(encrypt) if encrypt else None,
        sequence=sequence,
        force=force,
        dry_run=dry_run,
        wait=wait,
    )
    results = flash_all(
        options.connections(port, baud, dtr, timeout),
        request,
        lambda finder: ModelFile.of(finder.earlier_model(to)),
    )
    if not report(results, as_json):
        raise typer.Exit(1)
