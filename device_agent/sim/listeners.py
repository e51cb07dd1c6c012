"""The simulator's end of a pty or a TCP connection. The only POSIX-only code is the pty's."""

import contextlib
import os
import select
import socket
import sys
from pathlib import Path
from typing import Protocol

from device_agent.transports import PortError
from device_agent.transports.tcp import SCHEMES, parse_address


class Listener(Protocol):
    port: str
    """What a host gives as `--port`."""

    def read(self, timeout: float) -> bytes: ...

    def write(self, data: bytes) -> None:
        """Like a UART, drop what nobody is there to read."""

    def close(self) -> None: ...


def listen(where: str) -> Listener:
    """Listen on `pty`, on `pty:PATH` for a name that outlasts a restart, or on `tcp://…`."""
    if where.lower().startswith(SCHEMES):
        return TcpListener(*parse_address(where))
    if where != "pty" and not where.startswith("pty:"):
        raise PortError(f"cannot listen on {where}. Use pty, pty:PATH or tcp://127.0.0.1:PORT.")
    return PtyListener(Path(where[4:]) if where[4:] else None)


class TcpListener:
    """Serves one host at a time, as a serial port does."""

    def __init__(self, host: str, port: int) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._server = socket.create_server((host, port), family=family)
        except (OSError, UnicodeError) as error:
            reason = os.strerror(code) if (code := getattr(error, "errno", 0)) > 0 else error
            raise PortError(
                f"cannot listen on {host}:{port}: {reason}. Choose another; port 0 takes any."
            ) from error
        self._client: socket.socket | None = None
        shown = f"[{host}]" if ":" in host else host
        self.port = f"tcp://{shown}:{self._server.getsockname()[1]}"

    def read(self, timeout: float) -> bytes:
        watched = [self._server] if self._client is None else [self._client, self._server]
        ready = select.select(watched, [], [], timeout)[0]
        if self._client is not None and self._client in ready:
            with contextlib.suppress(OSError):
                if data := self._client.recv(1 << 16):
                    return data
            self._hang_up()
        elif ready:
            with contextlib.suppress(OSError):
                self._admit(self._server.accept()[0])
        return b""

    def write(self, data: bytes) -> None:
        if self._client is not None:
            with contextlib.suppress(OSError):
                self._client.send(data)

    def close(self) -> None:
        self._hang_up()
        self._server.close()

    def _admit(self, client: socket.socket) -> None:
        if self._client is not None:
            client.close()
            return
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.setblocking(False)
        self._client = client

    def _hang_up(self) -> None:
        if self._client is not None:
            self._client.close()
            self._client = None


class PtyListener:
    def __init__(self, link: Path | None) -> None:
        if sys.platform == "win32":
            raise PortError("Windows has no pty. Use --listen tcp://127.0.0.1:0.")
        import tty

        # Holding the host's end open too keeps the pty alive from one host to the next.
        self._ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        os.set_blocking(self._ours, False)
        self.port = os.ttyname(self._theirs)
        self._link = link
        if link is not None:
            _point(link, self.port)
            self.port = str(link)

    def read(self, timeout: float) -> bytes:
        if select.select([self._ours], [], [], timeout)[0]:
            with contextlib.suppress(BlockingIOError):
                return os.read(self._ours, 1 << 16)
        return b""

    def write(self, data: bytes) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self._ours, data)

    def close(self) -> None:
        if self._link is not None:
            self._link.unlink(missing_ok=True)
        os.close(self._ours)
        os.close(self._theirs)


def _point(link: Path, target: str) -> None:
    try:
        if link.is_symlink():
            link.unlink()
        link.symlink_to(target)
    except OSError as error:
        raise PortError(f"cannot make {link}: {error.strerror}. Choose another name.") from error
