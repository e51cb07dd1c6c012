from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from blobtool.cli.output import ForceFlag, JsonFlag, note
from blobtool.errors import BlobtoolError
from device_agent.cli import options


def command(
    file: Annotated[
        Path,
        typer.Argument(
            help="A model, a blob, an exported update, or a release that clears a partition "
            "or retires a key."
        ),
    ],
    port: options.Ports = None,
    partition: options.PartitionName = None,
    key: options.Key = None,
    sequence: options.Sequence = None,
    encrypt: options.Encrypt = None,
    product: Annotated[
        str | None, typer.Option(help="Refuse any other product than this one.")
    ] = None,
    release: Annotated[
        Path | None, typer.Option(help="Use a release from `blobtool sign` in place of --key.")
    ] = None,
    raw: Annotated[
        bool, typer.Option("--raw", help="Take FILE's bytes as they are, in any format.")
    ] = False,
    full: Annotated[bool, typer.Option("--full", help="Send a full image in any case.")] = False,
    force: ForceFlag = False,
    dry_run: options.DryRun = False,
    watch: Annotated[
        bool,
        typer.Option("--watch", help="Flash again on every save. The port is free in between."),
    ] = False,
    wait: options.Wait = 30,
    baud: options.Baud = 115200,
    dtr: options.Dtr = True,
    timeout: options.Timeout = 5,
    as_json: JsonFlag = False,
) -> None:
    """Put a model on a device, by sending nothing, a delta or a full image.

    The device says what it holds. An interrupted update resumes when you run this again.

    Example: blob-agent flash model.tflite --port /dev/ttyACM0
    """
    if watch and (as_json or str(file) == "-"):
        raise typer.BadParameter("--watch goes with neither --json nor standard input.")
    if release and (key or product):
        raise typer.BadParameter("--release is signed already, so drop --key and --product.")
    if sequence is not None and not key:
        raise typer.BadParameter("--sequence needs --key.")

    from blobtool.release import load_private_key, load_release
    from blobtool.update import load_encryption_key
    from device_agent.bench.request import FlashRequest, ReadyUpdate, load_payload, saves
    from device_agent.cli.flash_run import flash_all, report

    request = FlashRequest(
        partition=partition,
        key=load_private_key(key) if key else None,
        release=load_release(release) if release else None,
        encryption_key=load_encryption_key(encrypt) if encrypt else None,
        product=product,
        sequence=sequence,
        full=full,
        force=force,
        dry_run=dry_run,
        wait=wait,
    )

    def flash_once() -> bool:
        payload = load_payload(file, raw=raw, key=request.encryption_key)
        if isinstance(payload, ReadyUpdate) and (key or release or product or full):
            raise BlobtoolError(
                f"{file} is sent as it is, so drop --key, --release, --product and --full."
            )
        named = payload.release if isinstance(payload, ReadyUpdate) else request.release
        chosen = replace(request, partition=named.partition) if named and not partition else request
        connections = options.connections(port, baud, dtr, timeout)
        return report(flash_all(connections, chosen, lambda _: payload), as_json)

    if watch:
        for _ in saves(file):
            try:
                flash_once()
            except BlobtoolError as error:
                note(f"error: {error}")
            note(f"Watching {file}. Ctrl-C stops.")
    elif not flash_once():
        raise typer.Exit(1)
