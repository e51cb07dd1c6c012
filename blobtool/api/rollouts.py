"""Rollouts: the plan, its dry run and its progress."""

from datetime import datetime, time
from itertools import pairwise
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Field, field_validator, model_validator

from blobtool.api.common import (
    Action,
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
    partition: Line | None = Field(
        default=None, description="By default, the one that runs this model or has its name."
    )
    products: Annotated[list[Line], Field(max_length=50)] = Field(
        default=[], description="What it may be signed for. By default, the target's commonest."
    )
    action: Action = Field(
        default="install", description="The others are orders, and need no `model`."
    )
    key: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")] | None = Field(
        default=None, description="The id of the key to retire."
    )
    force: bool = Field(
        default=False, description="Also send it where it is known to answer wrongly."
    )
    allow_unknown_tags: bool = Field(
        default=False, description="Start although no device has a tag in `exclude_tags`."
    )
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

    @property
    def named_products(self) -> list[str]:
        product = self.target.attributes.get("product")
        return self.products or ([product] if product else [])

    @model_validator(mode="before")
    @classmethod
    def _name_orders(cls, given: Any) -> Any:
        is_order = isinstance(given, dict) and given.get("action") in ("clear", "retire-key")
        return {"model": given["action"]} | given if is_order else given

    @model_validator(mode="after")
    def _key_to_retire(self) -> Self:
        if (self.action == "retire-key") != (self.key is not None):
            raise ValueError("give `key` with the action retire-key, and with no other")
        return self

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
    new_nans: int = Field(default=0, description="Devices whose reading is not a number.")
    rest_nans: int = 0
    variant: str | None = Field(default=None, description="The build that this is about.")


class TrendPoint(BaseModel):
    at: datetime
    metrics: list[MetricSummary]


class Incompatible(BaseModel):
    """Devices that one thing stands in the way of."""

    reason: str
    code: str = Field(default="", description="A stable word for the reason.")
    can_be_forced: bool = False
    devices: int
    examples: list[str]


class Progress(BaseModel):
    """Counts of devices. The target is current + excluded + incompatible + eligible.

    After a roll-back only `on_version`, `pinned_to_version`, `rolled_back`, `returning` and
    `stranded` change.
    """

    target: int = 0
    current: int = Field(default=0, description="They had the version without this rollout.")
    excluded: int = Field(default=0, description="Pinned, or taken by a newer rollout.")
    overtaken: int = Field(default=0, description="Those of `excluded` that a newer rollout took.")
    incompatible: int = 0
    eligible: int = 0
    reached: int = Field(default=0, description="How many the phases so far have room for.")
    offered: int = Field(default=0, description="The sum of the next five.")
    in_progress: int = 0
    confirmed: int = 0
    failed: int = 0
    reverted: int = 0
    silent: int = 0
    on_version: int = Field(
        default=0, description="They run the version because of this rollout, or are to go back."
    )
    pinned_to_version: int = Field(
        default=0, description="They run it and are pinned to it, so a roll-back leaves them."
    )
    rolled_back: int = 0
    returning: int = Field(default=0, description="They can go back, and have not yet.")
    stranded: int = Field(default=0, description="It was rolled back, and they have no way back.")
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
    label: str | None = Field(default=None, description="The version's.")
    builds: dict[str, str | None] = Field(default={}, description="Each one's variant, by hash.")
    scope: dict[str, list[str]] = Field(
        default={}, description="The products that it may be signed for, each with its partitions."
    )
    actions: list[str] = Field(default=[], description="The commands that it can take now.")
    overtaken_by: list[int] = Field(default=[], description="Rollouts that took devices from it.")
    is_overtaken: bool = Field(default=False, description="They took all, so it stands still.")
    is_held: bool = Field(default=False, description="It waits for an operator after a restore.")
    back_to: str | None = Field(default=None, description="The version that it went back `to`.")
    window_opens: datetime | None = Field(default=None, description="Null while one is open.")
    awaited: list[str] = Field(default=[], description="Some of the devices that it waits for.")
    incompatible: list[Incompatible] = []
    stranded: list[Incompatible] = Field(default=[], description="Why devices cannot go back.")


class Source(BaseModel):
    """The devices that would update from one version."""

    sha256: str | None
    label: str | None
    variant: str | None = Field(default=None, description="The build that they would get.")
    kind: Literal["delta", "full"]
    devices: int
    bytes: int | None = Field(description="For all of them; null while the patch is being made.")


class DryRun(BaseModel):
    sha256: str
    target: int
    current: int
    pinned: int
    eligible: int = Field(description="The devices that would update.")
    unreached: int = Field(default=0, description="Those that the last phase would leave out.")
    products: list[str] = Field(default=[], description="What it would be signed for.")
    partitions: dict[str, int] = Field(
        default={}, description="Devices, by the partition it takes."
    )
    no_way_back: list[Incompatible] = Field(
        default=[], description="A roll-back would leave these."
    )
    forced: list[str] = Field(default=[], description="The findings that `force` overrides.")
    phases: list[int] = Field(description="Devices reached by the end of each phase.")
    sources: list[Source]
    incompatible: list[Incompatible]
    bytes: int = Field(description="Patches that are not made yet count as whole blobs.")
    bytes_full: int = Field(description="What whole blobs would take.")
    pending: int = Field(description="Patches still being made. Ask again until it is 0.")
    overlaps: list[int] = Field(description="Older rollouts that this one would take devices from.")
    warnings: list[str]
    unreported_guards: dict[str, str] = Field(
        default={}, description="Guarded metrics that no device reports, each with its warning."
    )
