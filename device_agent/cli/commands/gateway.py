import re
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from blobtool import values
from blobtool.cli import remote
from blobtool.cli.output import JsonFlag, note, print_json, printable
from blobtool.errors import BlobtoolError

if TYPE_CHECKING:
    from device_agent.gateway import GatewayConfig, PortVisit

_NAMED_PORT = re.compile(r"([^=]*?)\s*=\s*(.+)")


def command(
    context: typer.Context,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="Options win over what it says.")
    ] = None,
    server: remote.Server = None,
    token: remote.Token = None,
    token_file: remote.TokenFile = None,
    ca: remote.Authority = None,
    certificate: remote.Certificate = None,
    port: Annotated[
        list[str] | None,
        typer.Option(
            "--port",
            "-p",
            metavar="[NAME=]PORT",
            help="A serial port, a pattern with *, or tcp://HOST:PORT. Repeat it for each device.",
        ),
    ] = None,
    baud: Annotated[int | None, typer.Option(min=1200, help="Default: 115200.")] = None,
    tag: Annotated[
        list[str] | None, typer.Option(help="For each device that it registers. Repeatable.")
    ] = None,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For downloads and undelivered reports.")
    ] = None,
    once: Annotated[
        bool, typer.Option("--once", help="Install what is on offer now, and exit.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Only read the settings, and print them.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Register the devices on this computer's ports, and keep them at their assigned versions.

    Its token comes from `blobtool tokens create NAME --role gateway -o gateway.token`.

    Example: blob-agent gateway --server https://fleet.example.com --token-file gateway.token
    --port door-7=/dev/ttyACM0 --port tcp://10.0.0.8:4000
    """
    if as_json and not (once or check):
        raise typer.BadParameter("--json needs --once or --check.")
    options = {"server": server, "token_file": token_file, "ca": ca, "certificate": certificate}
    options |= {"state": state}
    typed = {"baud": baud, "tags": values.split(tag), "devices": [*map(_device, port or ())]}
    settings = _settings(context, config, options, typed)
    if check:
        print_json(settings.model_dump(mode="json"))
        return

    from blobtool.client import read_token
    from device_agent.gateway import Gateway

    if settings.token_file not in (None, token_file) and not remote.is_typed(context, "token"):
        token = read_token(settings.token_file)
    else:
        token = remote.chosen_token(context, token, token_file)
    gateway = Gateway(settings, token, say=note)
    with _on_signal(gateway.stop):
        if once:
            _report(gateway.run_once(), as_json)
        else:
            gateway.run()


@contextmanager
def _on_signal(stop: Callable[[], None]) -> Iterator[None]:
    """A second signal ends the process at once, which loses nothing either."""

    def handle(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        threading.Thread(target=stop).start()  # The interrupted code may hold the event's lock.

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _device(text: str) -> dict[str, str]:
    named = _NAMED_PORT.fullmatch(text)
    return {"name": named[1], "port": named[2]} if named and "/" not in named[1] else {"port": text}


def _settings(
    context: typer.Context, path: Path | None, options: dict[str, Any], typed: dict[str, Any]
) -> "GatewayConfig":
    """The command line, then the file, then the environment."""
    from blobtool.client.credentials import parse_server
    from device_agent.gateway.config_file import build_config, read_settings

    settings = {key: value for key, value in options.items() if value}
    typed = typed | {key: settings[key] for key in settings if remote.is_typed(context, key)}
    settings |= read_settings(path) if path else {}
    settings |= {key: value for key, value in typed.items() if value}
    for key, line, option in (
        ("server", "`server`", "--server"),
        ("devices", "[[device]]", "--port"),
    ):
        if path and not settings.get(key):
            raise BlobtoolError(f"{path} has no {line}. Add one, or give {option}.")
        if not settings.get(key):
            raise typer.BadParameter(f"give {option}, or --config FILE.toml.")
    config = build_config(settings, str(path or "the options"))
    parse_server(config.server)
    return config


def _report(visits: list["PortVisit"], as_json: bool) -> None:
    if as_json:
        print_json({"devices": [asdict(visit) | {"error": visit.problem} for visit in visits]})
    else:
        print(*map(printable, _lines(visits)), sep="\n")
    if any(visit.problem for visit in visits):
        raise typer.Exit(1)


def _lines(visits: list["PortVisit"]) -> Iterator[str]:
    for visit in visits:
        models = ", ".join((sha256 or "no model")[:12] for sha256 in visit.active.values())
        sent = sum(update.bytes_sent for update in visit.updates)
        news = f"{sent:,} bytes sent" if visit.updates else "nothing on offer"
        state = f"runs {models}; {'failed' if visit.problem else news}" if models else "not reached"
        yield f"{visit.name or visit.port}: {state}"
