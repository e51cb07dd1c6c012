"""The options that several subcommands share, and the opening of whatever --port names."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from device_agent.bench.file_port import FileDevice
    from device_agent.link import Session


def _finite(seconds: float) -> float:
    if not math.isfinite(seconds):
        raise typer.BadParameter("give a number of seconds.")
    return seconds


_PORT = (
    "A serial port, tcp://HOST:PORT, a pyserial URL such as rfc2217://HOST:PORT, or file:PATH. "
    "It can be left out if there is one USB serial port."
)
_VARIABLE = "BLOB_AGENT_PORT"

Port = Annotated[
    str | None, typer.Option("--port", "-p", metavar="PORT", envvar=_VARIABLE, help=_PORT)
]
Ports = Annotated[
    list[str] | None,
    typer.Option(
        "--port",
        "-p",
        metavar="PORT",
        envvar=_VARIABLE,
        help=f"{_PORT} Repeat it for several at once. One failure stops no other.",
    ),
]
Baud = Annotated[int, typer.Option(min=1200, max=100_000_000, help="The serial port's rate.")]
Dtr = Annotated[bool, typer.Option(help="Raise DTR and RTS on opening. Some boards restart then.")]
Timeout = Annotated[
    float,
    typer.Option(
        min=0.1,
        callback=_finite,
        help="Seconds for which the device may be silent or gone, beyond its longest flash "
        "operation. Raise it for a board that starts slowly.",
    ),
]
PartitionName = Annotated[
    str | None,
    typer.Option(
        "--partition",
        metavar="NAME|ADDRESS",
        help="Needed if the device has several. The address is that of the first slot.",
    ),
]
Key = Annotated[Path | None, typer.Option(metavar="NAME.pem", help="Sign the update.")]
Encrypt = Annotated[
    Path | None, typer.Option(metavar="NAME.key", help="Encrypt the update for the device's key.")
]
Sequence = Annotated[
    int | None,
    typer.Option(min=0, max=2**32 - 1, help="With --key. By default the device's floor plus one."),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would be sent, and stop.")]
Wait = Annotated[
    float,
    typer.Option(
        min=0,
        callback=_finite,
        help="Seconds to wait for the application to confirm the model. With 0, a model that is "
        "only pending counts as done.",
    ),
]


@dataclass(frozen=True)
class ChosenPort:
    port: str
    baud: int
    dtr: bool
    timeout: float

    def open(self) -> "Session | FileDevice":
        if self.port.startswith("file:"):
            from device_agent.bench.file_port import FileDevice

            return FileDevice(self.port)
        from device_agent.link import open_session

        return open_session(self.port, self.baud, dtr=self.dtr, timeout=self.timeout)


def connections(ports: list[str] | None, baud: int, dtr: bool, timeout: float) -> list[ChosenPort]:
    from device_agent.transports import obvious_port, serial_ports

    names = dict.fromkeys(port.strip() for port in ports or [obvious_port(serial_ports())])
    if "" in names:
        raise typer.BadParameter("--port is empty.")
    return [ChosenPort(name, baud, dtr, timeout) for name in names]


def connection(port: str | None, baud: int, dtr: bool, timeout: float) -> ChosenPort:
    return connections(None if port is None else [port], baud, dtr, timeout)[0]
