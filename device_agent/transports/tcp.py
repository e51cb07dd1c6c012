"""A plain TCP connection: a serial server, an emulator's UART, or a networked board."""

import socket
import time
from urllib.parse import urlsplit

from device_agent.transports.base import REOPEN_PAUSE, PortError, PortLost

SCHEMES = ("tcp://", "socket://")
_PATIENCE = 5.0


def parse_address(url: str) -> tuple[str, int]:
    try:
        parts = urlsplit(url)
        if parts.hostname and parts.port is not None and parts.path in ("", "/"):
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise PortError(f"{url} is not a TCP address. Write it as tcp://HOST:PORT.")


class TcpTransport:
    def __init__(self, url: str) -> None:
        self.name = url
        self._address = parse_address(url)
        self._socket = self._connect()

    def _connect(self) -> socket.socket:
        try:
            connection = socket.create_connection(self._address, _PATIENCE)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except (OSError, UnicodeError) as error:
            raise PortError(
                f"cannot connect to {self.name}: {getattr(error, 'strerror', None) or error}. "
                "Check the address, and that the device or simulator is running."
            ) from error
        return connection

    def read(self, timeout: float) -> bytes:
        try:
            self._socket.settimeout(timeout)
            data = self._socket.recv(1 << 16)
        except (TimeoutError, BlockingIOError):
            return b""
        except OSError as error:
            raise self._lost() from error
        if not data:
            raise self._lost()
        return data

    def write(self, data: bytes) -> None:
        try:
            self._socket.settimeout(_PATIENCE)
            self._socket.sendall(data)
        except OSError as error:
            raise self._lost() from error

    def now(self) -> float:
        return time.monotonic()

    def reopen(self) -> None:
        self.close()
        time.sleep(REOPEN_PAUSE)
        self._socket = self._connect()

    def close(self) -> None:
        self._socket.close()

    def _lost(self) -> PortLost:
        return PortLost(
            f"{self.name} closed the connection. Check that the device is running "
            "and not busy with another program, and try again."
        )
