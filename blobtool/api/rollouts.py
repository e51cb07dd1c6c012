"""Rollouts: the plan, its dry run and its progress."""

from datetime import datetime, time
from itertools import pairwise
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Field, field_validator

from blobtool.api.common import (
    Attributes,
    Id,
    Key,
    Line,
    Name,
    Percent,
    Request,
    Seconds,
    Tags,
    VersionRef,
)

RolloutState = Literal[
    "running", "awaiting_approval", "paused", "halted", "completed", "aborted", "rolled_back"
]
RolloutAction = Literal["pause", "resume", "approve", "retry", "abort", "roll-back"]
Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]


class Target(Request):
    """A device must meet every condition. An empty target is the whole fleet."""

    tags: Tags = Field(default=[], description="It has all of these.")
    any_tags: Tags = Field(default=[], description="It has at least one of these.")
    exclude_tags: Tags = Field(default=[])
    attributes: Attributes = Field(
        default={}, description="`product` and `gateway` are attributes too."
    )


class Phase(Request):
    percent: Annotated[float, Field(gt=0, le=100)] = Field(description="Earlier phases included.")
    soak_seconds: Seconds = Field(
        default=0, description="How long to watch it once it has answered."
    )
    approval: bool = Field(default=False, description="Wait for an operator before it starts.")


class Window(Request):
    """When updates may start. An end at or before the start is on the next day."""

    start: time
    end: time
    days: Annotated[list[Day], Field(max_length=7)] = Field(
        default=[], description="By default, all."
    )
    timezone: Line = "UTC"

    @field_validator("start", "end")
    @classmethod
    def _local(cls, value: time) -> time:
        if value.tzinfo is not None:
            raise ValueError("give a time like 22:00, and the zone in `timezone`")
        return value

    @field_validator("timezone")
    @classmethod
    def _known(cls, value: str) -> str:
        try:
            ZoneInfo(value)
        except (KeyError, ValueError, OSError) as error:
            raise ValueError("unknown time zone; give one like Europe/Berlin") from error
        return value


class MetricGuard(Request):
    name: Key
    better: Literal["higher", "lower"]
    tolerance_percent: Annotated[float, Field(ge=0, le=1e6)] = 10
    min_devices: Id = Field(
        default=3, description="Readings needed on each side before it is judged."
    )


class HaltRules(Request):
    """Shares are of the devices offered the update. 100 turns a rule off."""

    failed_percent: Percent = 10
    reverted_percent: Percent = 5
    silent_percent: Percent = 20
    silence_seconds: Annotated[Seconds, Field(gt=0)] = 3600
    min_devices: Id = Field(
        default=20, description="Shares are of at least this many, if there are."
    )
    metrics: Annotated[list[MetricGuard], Field(max_length=10)] = Field(default=[])
    roll_back: bool = Field(
        default=False, description="On a halt, take updated devices back at once."
    )


class RolloutPlan(Request):
    model: Name
    version: VersionRef = "latest"
    name: Line = ""
    partition: Line | None = Field(default=None, description="By default, each device's first.")
    target: Target = Target()
    phases: Annotated[list[Phase], Field(min_length=1, max_length=20)] = Field(
        default=[
            Phase(percent=5, soak_seconds=600),
            Phase(percent=25, soak_seconds=600),
            Phase(percent=100),
        ]
    )
    advance_percent: Annotated[float, Field(gt=0, le=100)] = Field(
        default=90,
        description="The share of a phase that must have answered before its soak starts.",
    )
    windows: Annotated[list[Window], Field(max_length=20)] = Field(default=[])
    max_concurrent: Id | None = None
    retries: Annotated[int, Field(ge=0, le=100)] = Field(
        default=0,
        description="How often a device that fails or reverts is tried again before it counts.",
    )
    halt: HaltRules = HaltRules()

    @field_validator("phases")
    @classmethod
    def _growing(cls, phases: list[Phase]) -> list[Phase]:
        if any(a.percent >= b.percent for a, b in pairwise(phases)):
            raise ValueError("each percentage includes the earlier ones, as in 5, 25, 100")
        return phases


class RollBack(Request):
    to: VersionRef | None = Field(
        default=None, description="By default, what each device ran before."
    )


class MetricSummary(BaseModel):
    name: str
    new_mean: float | None
    new_devices: int
    rest_mean: float | None
    rest_devices: int


class Progress(BaseModel):
    """Counts of devices. The target is current + excluded + incompatible + eligible."""

    target: int = 0
    current: int = Field(default=0, description="They had the version without this rollout.")
    excluded: int = Field(default=0, description="Pinned, or taken by a newer rollout.")
    incompatible: int = 0
    eligible: int = 0
    reached: int = Field(default=0, description="How many the phases so far have room for.")
    offered: int = Field(default=0, description="The sum of the next five.")
    in_progress: int = 0
    confirmed: int = 0
    failed: int = 0
    reverted: int = 0
    silent: int = 0
    on_version: int = Field(default=0, description="They run the version because of this rollout.")
    rolled_back: int = 0
    bytes_sent: int = 0
    bytes_full: int = 0
    metrics: list[MetricSummary] = Field(default=[])


class Rollout(BaseModel):
    id: int
    sha256: str
    plan: RolloutPlan
    state: RolloutState
    phase: int = Field(description="How many phases have started.")
    reason: str = Field(description="Why it halted, or what it is waiting for.")
    progress: Progress
    counted_at: datetime | None = Field(description="When the progress was counted.")
    created_at: datetime
    created_by: str


class Source(BaseModel):
    """The devices that would update from one version."""

    sha256: str | None
    label: str | None
    kind: Literal["delta", "full"]
    devices: int
    bytes: int | None = Field(description="For all of them; null while the patch is being made.")


class Incompatible(BaseModel):
    reason: str
    devices: int
    examples: list[str]


class DryRun(BaseModel):
    sha256: str
    target: int
    current: int
    pinned: int
    eligible: int
    phases: list[int] = Field(description="Devices reached by the end of each phase.")
    sources: list[Source]
    incompatible: list[Incompatible]
    bytes: int = Field(description="Patches that are not made yet count as whole blobs.")
    bytes_full: int = Field(description="What whole blobs would take.")
    pending: int = Field(description="Patches still being made. Ask again until it is 0.")
    overlaps: list[int] = Field(description="Older rollouts that this one would take devices from.")
    warnings: list[str]
