"""Byte streams to devices: serial ports and TCP."""

import re

from device_agent.transports import tcp
from device_agent.transports.base import PortError, PortLost, Transport
from device_agent.transports.discovery import FoundPort, obvious_port, serial_ports
from device_agent.transports.serial_port import SerialSettings, SerialTransport

__all__ = [
    "FoundPort",
    "PortError",
    "PortLost",
    "SerialSettings",
    "SerialTransport",
    "Transport",
    "obvious_port",
    "open_transport",
    "serial_ports",
]


def open_transport(port: str, settings: SerialSettings | None = None) -> Transport:
    """Open `/dev/ttyACM0`, `COM3`, `tcp://HOST:PORT` or a pyserial URL such as `rfc2217://`."""
    if port.lower().startswith(tcp.SCHEMES):
        return tcp.TcpTransport(port)
    if re.fullmatch(r"[\w.-]+:\d+", port):
        raise PortError(f"{port} is not a serial port. For TCP, write tcp://{port}.")
    return SerialTransport(port, settings or SerialSettings())
