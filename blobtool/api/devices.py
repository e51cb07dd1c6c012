"""Devices as operators see them."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from blobtool.api.common import (
    Action,
    Attributes,
    DeviceName,
    Line,
    Name,
    Request,
    Tags,
    VersionRef,
)
from blobtool.release import Abilities

AttemptState = Literal[
    "offered",
    "downloading",
    "trial",
    "retrying",
    "silent",
    "cancelled",
    "failed",
    "reverted",
    "confirmed",
]
Health = Literal["failing", "silent", "blocked", "unreported", "revoked"]


class Attempt(BaseModel):
    """One entry of a device's history: an update that it was offered, and what came of it."""

    id: int
    device: str
    partition: str
    cause: Literal["rollout", "rollback", "pin", "outside"] = Field(
        description="`outside`: the device changed without an offer, as at a bench."
    )
    rollout: int | None
    old: str | None
    new: str
    action: Action = "install"
    kind: Literal["delta", "full"] | None
    size: int
    full_size: int
    state: AttemptState
    error: str | None
    counts: bool = Field(default=True, description="False once it is withdrawn or tried again.")
    is_unable: bool = Field(default=False, description="It was refused as beyond the firmware.")
    started_at: datetime
    updated_at: datetime


class Due(BaseModel):
    cause: Literal["rollout", "rollback", "pin"]
    rollout: int | None
    sha256: str | None = Field(description="Null if the partition is to be cleared.")


class PartitionState(BaseModel):
    name: str
    active: str | None
    trial: str | None
    pinned: str | None
    is_pin_forced: bool = False
    blocked: str | None = Field(description="Why it is not offered the version meant for it.")
    last_attempt: Attempt | None
    due: Due | None = Field(default=None, description="The next change that is meant for it.")


class Device(BaseModel):
    name: str
    product: str | None
    tags: list[str]
    attributes: dict[str, str] = Field(description="Set by operators.")
    reported: dict[str, str] = Field(description="Attributes that the device gives itself.")
    partitions: list[PartitionState]
    gateway: str | None
    revoked: bool
    last_seen: datetime | None
    created_at: datetime
    version_labels: dict[str, str] = Field(
        default={}, description="By hash, for the labelled versions that `partitions` mentions."
    )


class DeviceDetail(Device):
    abilities: Abilities | None


class NewDevice(Request):
    name: DeviceName
    tags: Tags = Field(default=[])
    attributes: Attributes = Field(default={})


class DeviceLabels(Request):
    tags: Tags | None = None
    attributes: Attributes | None = None


class DeviceChange(DeviceLabels):
    """Each field that is given replaces the present value, unless `was` has it too."""

    was: DeviceLabels | None = Field(
        default=None,
        description="What you read. Only what differs from it is changed, and an attribute that "
        "somebody else has changed too is refused.",
    )
    gateway: Name | None = Field(
        default=None, description="Move it behind the gateway of this name."
    )


class DeviceToken(BaseModel):
    device: str
    token: str = Field(description="Shown once.")


class Pin(Request):
    model: Name
    version: VersionRef = "latest"
    partition: Line | None = Field(
        default=None, description="By default, the one that runs this model or has its name."
    )
    force: bool = Field(
        default=False, description="Send it although it is known to answer wrongly."
    )


class ModelChange(Request):
    name: Name


class Imported(BaseModel):
    created: int
    updated: int
    unchanged: int


class VersionInField(BaseModel):
    sha256: str | None = Field(description="Null for empty partitions.")
    model: str | None = Field(description="Null if the service does not have this version.")
    number: int | None
    label: str | None
    devices: int


class Held(BaseModel):
    """What waits for an operator, after a restore."""

    rollouts: list[int] = []
    roll_backs: list[int] = []
    pins: int = 0

    def __bool__(self) -> bool:
        return bool(self.rollouts or self.roll_backs or self.pins)

    def as_list(self) -> str:
        parts = [f"rollout {number}" for number in self.rollouts]
        parts += [f"the roll-back of rollout {number}" for number in self.roll_backs]
        parts += [f"{self.pins:,} pin{'s' * (self.pins > 1)}"] * bool(self.pins)
        return ", ".join(parts)

    def in_words(self) -> str:
        return (
            f"Paused until an operator resumes them: {self.as_list()}. Devices may have been "
            "updated since the backup was made, and resuming could downgrade those. First push "
            "and roll out any newer version again. Then resume each, or all with "
            "`blobtool fleet --resume`."
        )


class Fleet(BaseModel):
    devices: int
    silent: int
    failing: int
    blocked: int = Field(default=0, description="They cannot get the version meant for them.")
    unreported: int = Field(default=0, description="They have not said what they run.")
    revoked: int = Field(default=0, description="These are in no other count.")
    versions: list[VersionInField]
    bytes_sent: int = Field(description="The size of all confirmed updates.")
    bytes_full: int = Field(description="The size of the blobs that those installed.")
    held: Held = Held()
    halted: list[int] = Field(default=[], description="The rollouts that have halted.")
