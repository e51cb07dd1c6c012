"""What came of one visit to one device."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass
class Update:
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
class Upload:
    """Weights that the device had trained, which are now a version."""

    sha256: str
    size: int


@dataclass
class Visit:
    port: str
    name: str | None = None
    active: dict[str, str | None] = field(default_factory=dict)
    """The confirmed model of each partition."""
    updates: list[Update] = field(default_factory=list)
    trained: list[Upload] = field(default_factory=list)
    error: str | None = None

    @property
    def problem(self) -> str | None:
        """A delta that failed is none if the full image then went in."""
        last = {update.partition: update for update in self.updates}
        return self.error or next((u.error for u in last.values() if u.error), None)
