"""What the link needs of a connection, and the ways in which one fails."""

from typing import Protocol

from blobtool.errors import BlobtoolError

REOPEN_PAUSE = 0.1


class PortError(BlobtoolError):
    """A port cannot be opened."""


class PortLost(PortError):
    """A port that was open has gone: a cable was pulled, or the device restarted."""


class Transport(Protocol):
    """A byte stream to one device. `read` and `write` raise PortLost once it has gone."""

    name: str

    def read(self, timeout: float) -> bytes:
        """Whatever has arrived, as soon as there is any, or nothing after `timeout` seconds."""

    def write(self, data: bytes) -> None: ...

    def now(self) -> float:
        """Seconds on the clock that `timeout` runs on."""

    def reopen(self) -> None:
        """Pause briefly, then connect to the same device again, or raise PortError."""

    def close(self) -> None: ...
