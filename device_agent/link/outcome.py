"""What became of an update."""

from dataclasses import dataclass
from typing import Literal

from blobtool.release import Failure, Partition
from blobtool.update import Status, describe_status
from device_agent.link.errors import Refused


@dataclass(frozen=True)
class Outcome:
    state: Literal["confirmed", "trial", "pending", "reverted"]
    failure: Failure | None = None
    """Why it was reverted, if the device says."""


def outcome_of(partition: Partition, sha256: str) -> Outcome:
    """Where a model stands that the device has taken."""
    if partition.trial == sha256:
        return Outcome("trial")
    if partition.pending == sha256:
        return Outcome("pending")
    if partition.active == sha256:
        return Outcome("confirmed")
    if partition.updating and partition.slots == 1:
        return Outcome("pending")  # It is being copied into the slot.
    failure = partition.last_failure
    return Outcome("reverted", failure if failure and failure.sha256 in (None, sha256) else None)


def refusal(code: int, encrypted: bool = False) -> Refused:
    if code == Status.CODEC and encrypted:
        return Refused(
            code,
            "the device refused the update: it is encrypted, and the device holds no encryption "
            f"key or lacks the patch's codec (code {code}). `blob-agent status` shows what it has.",
        )
    if code == Status.NEED_INPUT:
        return Refused(code, "the update is cut short. Copy or export it again.")
    return Refused(code, f"the device refused the update: {describe_status(code)}")
