"""A serial port through pyserial: a device name, a pty, or one of pyserial's URLs."""

import contextlib
import errno
import os
import sys
import time
from dataclasses import dataclass

import serial

from device_agent.transports.base import REOPEN_PAUSE, PortError, PortLost
from device_agent.transports.discovery import UsbIdentity, find_again, identity_of

# pyserial reports a vanished port by several types, one of which is no OSError.
if sys.platform == "win32":
    _FAILURES: tuple[type[Exception], ...] = (OSError,)
else:
    import termios

    _FAILURES = (OSError, termios.error)

_READ_TICK = 0.02
"""Changing pyserial's timeout reconfigures the port, so it is set once, and short."""


@dataclass(frozen=True)
class SerialSettings:
    baud: int = 115200
    dtr: bool = True
    """Some USB stacks send nothing without DTR; some boards restart when it rises."""


class SerialTransport:
    def __init__(self, name: str, settings: SerialSettings) -> None:
        self.name = name
        self._settings = settings
        self._port = _open(name, settings)
        self._identity: UsbIdentity | None = identity_of(name)

    def read(self, timeout: float) -> bytes:
        deadline = self.now() + timeout
        try:
            while not (data := self._port.read(self._port.in_waiting or 1)):
                if self.now() >= deadline:
                    break
        except _FAILURES as error:
            raise self._lost() from error
        return data

    def write(self, data: bytes) -> None:
        try:
            self._port.write(data)
        except serial.SerialTimeoutException:
            pass  # Nothing drains the port. To the link that is a silent device.
        except _FAILURES as error:
            raise self._lost() from error

    def now(self) -> float:
        return time.monotonic()

    def reopen(self) -> None:
        """A USB board can come back under another name, so look for it by serial number."""
        self.close()
        time.sleep(REOPEN_PAUSE)
        name = find_again(self._identity) if self._identity else self.name
        if name is None:
            raise self._lost()
        self._port = _open(name, self._settings)

    def set_baud(self, baud: int) -> bool:
        """Change the rate without reopening, which may restart the board. False if it cannot."""
        try:
            self._port.baudrate = baud
        except (*_FAILURES, ValueError):
            return False
        return True

    def close(self) -> None:
        with contextlib.suppress(*_FAILURES):
            self._port.close()

    def _lost(self) -> PortLost:
        return PortLost(
            f"{self.name} went away, or another program is reading it. "
            "Check the cable, close any serial monitor, and try again."
        )


def _open(name: str, settings: SerialSettings) -> serial.Serial:
    try:
        port = serial.serial_for_url(name, settings.baud, timeout=_READ_TICK, do_not_open=True)
        if "://" not in name:
            port.exclusive = True
            port.write_timeout = 2.0
        _open_with_lines(port, settings.dtr)
    except (*_FAILURES, ValueError, TypeError, OverflowError) as error:
        raise PortError(f"cannot open {name}: {explain_failure(error, sys.platform)}") from error
    return port


def _open_with_lines(port: serial.Serial, raised: bool) -> None:
    """RTS without DTR resets an ESP32, so the lines must never pass through that state.

    Linux and macOS raise both on opening, and pyserial then sets DTR first. So to lower them, DTR
    stays up until RTS is down. Windows sets both as it opens the port.
    """
    port.rts = raised
    port.dtr = raised or sys.platform != "win32"
    port.open()
    if not raised:
        with contextlib.suppress(OSError):  # A pty has no such lines.
            port.dtr = False


def explain_failure(error: BaseException, platform: str) -> str:
    """Why a port did not open, and what to do about it."""
    code, text = getattr(error, "errno", None), str(error)
    # On Windows pyserial keeps only the text of the error, and a port in use is "access denied".
    if code == errno.ENOENT or "FileNotFoundError" in text:
        return "there is no such port. Check the cable; `blob-agent ports` lists the ports."
    if code in (errno.EBUSY, errno.EAGAIN) or (platform == "win32" and "PermissionError" in text):
        return "the port is busy. Close the serial monitor or other program that has it open."
    if code in (errno.EACCES, errno.EPERM):
        return (
            "permission denied. Add yourself to the group that owns the port (on most Linux "
            "systems: sudo usermod -aG dialout $USER), then log in again."
        )
    if code == errno.EISDIR or "Could not configure port" in text:
        return "it is not a serial port. To update a model file, write --port file:PATH."
    return f"{os.strerror(code) if code else text}. Check --port and --baud."
