"""Which serial ports this computer has, and which of them may be a board."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from serial.tools import list_ports

from device_agent.transports.base import PortError


@dataclass(frozen=True)
class UsbIdentity:
    """What stays the same when a board is unplugged and comes back under another name."""

    vendor: int
    product: int
    serial_number: str
    interface: str


@dataclass(frozen=True)
class FoundPort:
    name: str
    description: str
    usb_id: str | None = None
    identity: UsbIdentity | None = None

    @property
    def likely(self) -> bool:
        """Boards are on USB. A computer's own UARTs and Bluetooth ports are there regardless."""
        return self.usb_id is not None


def serial_ports() -> list[FoundPort]:
    """Every serial port, likely boards first."""
    ports = []
    for info in list_ports.comports():
        usb_id = identity = None
        if info.vid is not None and info.pid is not None:
            usb_id = f"{info.vid:04x}:{info.pid:04x}"
            if info.serial_number:
                interface = (info.location or "").partition(":")[2]
                identity = UsbIdentity(info.vid, info.pid, info.serial_number, interface)
        description = "" if info.description == "n/a" else info.description
        ports.append(FoundPort(info.device, description, usb_id, identity))
    return sorted(ports, key=lambda port: (not port.likely, len(port.name), port.name))


def obvious_port(ports: Sequence[FoundPort]) -> str:
    """The only likely board. Bytes are never sent to a port on a guess among several."""
    names = [port.name for port in ports if port.likely]
    if not names:
        raise PortError(
            "no USB serial port was found. Plug the board in, or give --port; "
            "`blob-agent sim --flash FILE` starts a simulated one."
        )
    if len(names) > 1:
        raise PortError(f"there are several ports: {', '.join(names)}. Choose with --port.")
    return names[0]


def identity_of(name: str) -> UsbIdentity | None:
    names = (name, str(Path(name).resolve()))
    found = next((port.identity for port in serial_ports() if port.name in names), None)
    return found if found and find_again(found) else None


def find_again(identity: UsbIdentity) -> str | None:
    """Cheap adapters share one serial number, so only a single match counts."""
    names = [port.name for port in serial_ports() if port.identity == identity]
    return names[0] if len(names) == 1 else None
