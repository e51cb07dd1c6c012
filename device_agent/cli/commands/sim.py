import contextlib
import math
import signal
import sys
import threading
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from blobtool import values
from blobtool.cli import remote
from blobtool.cli.output import note
from blobtool.text import parse_size

if TYPE_CHECKING:
    from blobtool.release import PublicKey
    from device_agent.sim import FleetSpec

_MOST_METRICS = 50
_PARTS = (
    "The flash part: mx25r6435f, mx25r6435f-64k, stm32l0, stm32l4, stm32f4, stm32h7, lpc55s69, "
    "psoc6, nrf52840, nrf54l, esp32-encrypted or rp2040."
)


class Stop(StrEnum):
    PENDING = "pending"
    TRIAL = "trial"
    CONFIRMED = "confirmed"


def _size(text: str) -> int:
    try:
        return parse_size(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def _sized(help: str) -> object:
    return typer.Option(metavar="SIZE", help=help)


def command(
    context: typer.Context,
    flash: Annotated[Path, typer.Option(metavar="FILE", help="Its flash. Made if it is missing.")],
    listen: Annotated[str, typer.Option(help="pty, pty:PATH or tcp://127.0.0.1:PORT.")] = (
        "tcp://127.0.0.1:0" if sys.platform == "win32" else "pty"
    ),
    baud: Annotated[
        int | None, typer.Option(min=1200, help="Slow the line down to this rate.")
    ] = None,
    latency: Annotated[
        int, typer.Option(min=0, max=2000, help="Milliseconds added to each round trip.")
    ] = 0,
    damage: Annotated[int, typer.Option(min=0, metavar="N", help="Damage one byte in N.")] = 0,
    log_text: Annotated[
        bool, typer.Option("--log-text", help="Mix log text into the line.")
    ] = False,
    trust: Annotated[
        list[Path] | None,
        typer.Option(metavar="NAME.pub", help="Take only updates signed by this key. Up to two."),
    ] = None,
    decrypt: Annotated[
        Path | None, typer.Option(metavar="NAME.key", help="Take only updates encrypted for it.")
    ] = None,
    allow_read: Annotated[
        bool | None, typer.Option(help="By default it can be read back unless it has a key.")
    ] = None,
    product: Annotated[str, typer.Option(help="The product's name.")] = "sim",
    device_id: Annotated[
        str | None, typer.Option(help="Its name. With --server, by default FILE's.")
    ] = None,
    partition: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME[:SIZE]", help="Repeat it for several. By default, `model`."),
    ] = None,
    slot_size: Annotated[str, _sized("The size of each slot.")] = "1M",
    one_slot: Annotated[bool, typer.Option("--one-slot", help="Update in place.")] = False,
    staging_size: Annotated[str | None, _sized("With --one-slot. By default half a slot.")] = None,
    allow_overwrite: Annotated[
        bool, typer.Option("--allow-overwrite", help="With --one-slot, take any full image.")
    ] = False,
    local_size: Annotated[str, _sized("Room for weights trained on the device.")] = "64k",
    local: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save this in the local area at start.")
    ] = None,
    builtin: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="The first partition's built-in model.")
    ] = None,
    geometry: Annotated[str, typer.Option(help=_PARTS)] = "mx25r6435f",
    timed: Annotated[
        bool,
        typer.Option(
            "--timed", help="Erase and write as slowly as the part, if its times are known."
        ),
    ] = False,
    halts: Annotated[
        bool, typer.Option("--halts", help="Lose what arrives during a flash operation.")
    ] = False,
    buffer_size: Annotated[
        int, typer.Option(min=97, max=65535, help="Bytes in the serial link's buffer.")
    ] = 4096,
    runtime: Annotated[str | None, typer.Option(help="Such as tflite-micro or onert.")] = None,
    operators: Annotated[
        str | None, typer.Option(help="Such as CONV_2D,SOFTMAX. By default it has all.")
    ] = None,
    arena: Annotated[
        str,
        _sized("TFLite Micro's memory. A model that needs more is refused or reverted."),
    ] = "0",
    stop_at: Annotated[
        Stop, typer.Option(help="How far the application takes a new model.")
    ] = Stop.CONFIRMED,
    metric: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[=VALUE]",
            help="Report this. Without a value, the running model's key of that name. Repeatable.",
        ),
    ] = None,
    server: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Join this service's fleet, with an enrolment token."),
    ] = None,
    token: remote.Token = None,
    token_file: remote.TokenFile = None,
    ca: remote.Authority = None,
    attribute: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE",
            help="With --server: a fact that rollouts can select by. Repeatable.",
        ),
    ] = None,
) -> None:
    """Run a simulated device: the firmware's own C code, with a file as its flash.

    The first line printed is the value for --port. A new model is confirmed, unless it has a
    probe and a real runtime gives the wrong answer for that. With --server it also runs the
    firmware's fleet client, and needs no gateway.

    Example: blob-agent sim --flash device.bin --baud 115200
    """
    if len(trust or ()) > 2:
        raise typer.BadParameter("a device holds at most two keys.")
    if damage == 1 or _size(arena) >= 2**32:
        raise typer.BadParameter("--damage must be 0 or over 1, and --arena under 4 GiB.")
    if not one_slot and (staging_size or allow_overwrite):
        raise typer.BadParameter("--staging-size and --allow-overwrite need --one-slot.")
    if attribute and not server:
        raise typer.BadParameter("--attribute needs --server.")
    metrics = _metrics(metric or [])

    from blobtool.files import read_file
    from blobtool.update import load_encryption_key
    from device_agent.sim import DeviceSpec, LineSettings, PartitionSpec, SimDevice
    from device_agent.sim.application import probe_test, reporter
    from device_agent.sim.listeners import listen as listen_on
    from device_agent.sim.server import serve

    named = [text.partition(":") for text in partition or ["model"]]
    partitions = tuple(
        PartitionSpec(
            name=name,
            slot_size=_size(size or slot_size),
            slots=1 if one_slot else 2,
            staging_size=_size(staging_size) if staging_size else None,
            local_size=_size(local_size),
            builtin=_blob(builtin) if builtin and index == 0 else None,
        )
        for index, (name, _, size) in enumerate(named)
    )
    spec = DeviceSpec(
        product=product,
        partitions=partitions,
        geometry=geometry.lower(),
        keys=tuple(map(_key, trust or ())),
        encryption_key=load_encryption_key(decrypt) if decrypt else None,
        allow_read=allow_read,
        allow_overwrite=allow_overwrite,
        runtime=runtime,
        operators=None if operators is None else tuple(operators.replace(",", " ").split()),
        arena=_size(arena),
        device_id=device_id,
        buffer_size=buffer_size,
        timed=timed,
        halts=halts,
        fleet=(
            _fleet(
                device_id or flash.stem, remote.chosen_token(context, token, token_file), attribute
            )
            if server
            else None
        ),
    )
    line = LineSettings(baud, latency / 1000, 1 / damage if damage else 0.0, log_text=log_text)
    with contextlib.ExitStack() as opened:
        listener = opened.enter_context(contextlib.closing(listen_on(listen)))
        metrics_of = reporter(metrics) if metrics else None
        self_test = probe_test(runtime, note, spec.arena)
        device = SimDevice(spec, flash, self_test, stop_at.value, metrics_of)
        fleet_turn = None
        if server:
            from device_agent.sim.fleet import HttpCarrier, take_turn

            carrier = opened.enter_context(contextlib.closing(HttpCarrier(server, ca, note)))
            fleet_turn = partial(take_turn, device, carrier)
        if local:
            device.save_local(read_file(local), steps=1)
        stop = threading.Event()
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, lambda *_: stop.set())
        print(listener.port, flush=True)
        serve(device, listener, line, stop, fleet_turn)


def _metrics(texts: list[str]) -> dict[str, float | None]:
    if len(texts) > _MOST_METRICS or not all(text.isprintable() for text in texts):
        raise typer.BadParameter(f"give at most {_MOST_METRICS} metrics, with printable names.")
    from_keys = dict.fromkeys(text for text in texts if "=" not in text)
    given = values.pairs(text for text in texts if "=" in text)
    return from_keys | {name: _reading(text) for name, text in given.items()}


def _reading(text: str) -> float:
    """A broken model's NaN is a reading too."""
    return math.nan if text.lower() == "nan" else values.number(text)


def _fleet(name: str, token: str, attributes: list[str] | None) -> "FleetSpec":
    from pydantic import TypeAdapter, ValidationError

    from blobtool.api.common import Attributes, DeviceName, in_words
    from blobtool.client.credentials import clean_token
    from device_agent.sim import FleetSpec

    pairs = values.pairs(attributes)
    try:
        TypeAdapter(tuple[DeviceName, Attributes]).validate_python((name, pairs))
    except ValidationError as error:
        raise typer.BadParameter(f"check --device-id and --attribute: {in_words(error)}") from None
    lines = "\n".join(f"{key}={value}" for key, value in pairs.items())
    return FleetSpec(name, clean_token(token), lines or None)


def _blob(path: Path) -> bytes:
    from blobtool.blob import load_blob

    return load_blob(path).data


def _key(path: Path) -> "PublicKey":
    from blobtool.release import load_public_key

    return load_public_key(path)
