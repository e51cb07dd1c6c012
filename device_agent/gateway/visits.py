"""What came of one visit to one device, and when the next is due. There is no I/O here."""

import random
from dataclasses import dataclass, field
from typing import Literal

FIRST_WAIT = 1.0
LONGEST_WAIT = 300.0


@dataclass
class SentUpdate:
    partition: str
    sha256: str
    kind: Literal["delta", "full"]
    size: int
    """Of the release and the patch."""
    bytes_sent: int = 0
    """On the wire to the device."""
    state: Literal["interrupted", "trial", "confirmed", "failed", "reverted"] = "interrupted"
    error: str | None = None


@dataclass(frozen=True)
class UploadedWeights:
    """Weights that the device had trained, which are now a version."""

    sha256: str
    size: int


@dataclass
class PortVisit:
    port: str
    name: str | None = None
    active: dict[str, str | None] = field(default_factory=dict)
    """The confirmed model of each partition."""
    updates: list[SentUpdate] = field(default_factory=list)
    trained: list[UploadedWeights] = field(default_factory=list)
    error: str | None = None

    @property
    def problem(self) -> str | None:
        """A delta that failed is none if the full image then went in."""
        last = {update.partition: update for update in self.updates}
        return self.error or next((u.error for u in last.values() if u.error), None)


def wait_after_success(poll_after: float, chance: random.Random) -> float:
    """The service's interval, a little uneven so that devices drift apart."""
    return min(max(poll_after, FIRST_WAIT), 86400) * chance.uniform(0.9, 1.1)


def wait_after_failure(failures: int, retry_after: float, chance: random.Random) -> float:
    """Doubles with each failure in a row, and is never less than the service asked for."""
    ceiling = min(FIRST_WAIT * 2.0 ** min(failures - 1, 30), LONGEST_WAIT)
    return retry_after + ceiling * chance.uniform(0.5, 1.0)
