"""The fleet's tables. Times that say "uptime" are on the clock of clocks.py; others are Unix."""

from typing import Any

from sqlalchemy import JSON, ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from service.core.tables import NEVER_REUSE_IDS, RowId, Table
from service.fleet.rules.situation import ABSENT


class UptimeRow(Table):
    """One row."""

    __tablename__ = "uptime"

    id: Mapped[RowId]
    seconds: Mapped[float]


class FirmwareRow(Table):
    """The part of a device's abilities that all devices with its firmware share. Never changes."""

    __tablename__ = "builds"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[RowId]
    digest: Mapped[str] = mapped_column(unique=True)
    abilities: Mapped[str]


class DeviceRow(Table):
    __tablename__ = "devices"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[RowId]
    name: Mapped[str] = mapped_column(unique=True)
    token_digest: Mapped[str | None] = mapped_column(unique=True)
    gateway: Mapped[str | None] = mapped_column(index=True)
    revoked: Mapped[bool] = mapped_column(default=False)
    product: Mapped[str | None]
    firmware_id: Mapped[int | None] = mapped_column(ForeignKey("builds.id"))
    board: Mapped[str | None]
    """The hardware's own id, which changes when a board is replaced under the same name."""
    tags: Mapped[list[str]] = mapped_column(default=list)
    attributes: Mapped[dict[str, Any]] = mapped_column(default=dict)
    reported: Mapped[dict[str, Any]] = mapped_column(default=dict)
    labels: Mapped[str] = mapped_column(default="\n")
    """All that a target can ask about, in one text. See labels.py."""
    last_seen: Mapped[float | None]
    """Not indexed, so that writing it touches no index."""
    created_at: Mapped[float]

    partitions: Mapped[list["PartitionRow"]] = relationship(
        order_by="PartitionRow.position", viewonly=True
    )
    """For showing. They are changed through `LockedDevice` alone."""


class PartitionRow(Table):
    __tablename__ = "partitions"
    __table_args__ = UniqueConstraint("device_id", "name"), NEVER_REUSE_IDS

    id: Mapped[RowId]
    device_id: Mapped[int] = mapped_column(ForeignKey("devices.id", ondelete="CASCADE"))
    name: Mapped[str]
    """Empty on a device that was pinned before it first said what it has."""
    position: Mapped[int] = mapped_column(default=ABSENT)
    peers: Mapped[str] = mapped_column(default="")
    """On a device with several partitions, what each of them runs, as JSON."""
    active: Mapped[str | None] = mapped_column(index=True)
    trial: Mapped[str | None]
    floors: Mapped[str] = mapped_column(default="{}")
    """JSON with sorted keys, so that equal floors group together."""
    details: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """The rest of what it reports that changes from update to update."""
    installed_by: Mapped[int | None]
    """The rollout that brought `active`, or whose roll-back did. 0 for a pin."""
    history: Mapped[str] = mapped_column(default="")
    """What it ran before, newest first. See rules/situation.py."""
    lost_below: Mapped[int | None]
    """While a failed update has left its one slot empty: that update's sequence number."""
    returns: Mapped[int] = mapped_column(default=0)
    """How often it has left its confirmed version with no sign of why."""
    pinned: Mapped[str | None]
    is_pin_forced: Mapped[bool] = mapped_column(default=False)
    is_held: Mapped[bool] = mapped_column(default=False)
    """Its pin waits for an operator, as after a restore."""
    attempt_id: Mapped[int | None]
    """The latest."""


class ReadingRow(Table):
    __tablename__ = "readings"

    partition_id: Mapped[int] = mapped_column(
        ForeignKey("partitions.id", ondelete="CASCADE"), primary_key=True
    )
    sha256: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[float | None]
    """None for a reading that is not a number."""
    at: Mapped[float | None]


class UpdateRow(Table):
    """A release followed by a patch: the bytes that a receiver takes."""

    __tablename__ = "updates"

    id: Mapped[str] = mapped_column(primary_key=True)
    """The start of `digest`, so that a URL can never come to mean other bytes."""
    release_id: Mapped[int] = mapped_column(ForeignKey("releases.id"))
    delta_id: Mapped[int | None] = mapped_column(
        ForeignKey("deltas.id", ondelete="CASCADE"), index=True
    )
    """None for an order to clear a partition or retire a key."""
    encryption_key_id: Mapped[str | None]
    """An encrypted update is a file of its own in the store."""
    size: Mapped[int]
    digest: Mapped[str]


class AttemptRow(Table):
    __tablename__ = "attempts"
    __table_args__ = (
        Index(None, "partition_id", "rollout"),
        Index(None, "state", "rollout", "due_at"),
        Index(None, "rollout", "changed_at"),
        NEVER_REUSE_IDS,
    )

    id: Mapped[RowId]
    partition_id: Mapped[int] = mapped_column(ForeignKey("partitions.id", ondelete="CASCADE"))
    cause: Mapped[str]
    rollout: Mapped[int | None]
    old: Mapped[str | None]
    new: Mapped[str]
    state: Mapped[str]
    action: Mapped[str]
    update_id: Mapped[str | None] = mapped_column(index=True)
    kind: Mapped[str | None]
    size: Mapped[int]
    full_size: Mapped[int]
    key_id: Mapped[str | None]
    sequence: Mapped[int]
    """With `key_id`, the floor that the device has once it confirms."""
    received: Mapped[int]
    """The highest offset that the download has been reported at."""
    error: Mapped[str | None]
    retry: Mapped[str | None]
    """If the device may get another offer in its place, of which kind."""
    retries_left: Mapped[int]
    is_renumbered: Mapped[bool]
    """It follows a refusal of too low a sequence number."""
    is_unable: Mapped[bool]
    """The device refused it as beyond its firmware."""
    has_stale_failure: Mapped[bool]
    """The device's last failure named this version before the offer, so it proves nothing."""
    counts: Mapped[bool]
    """Whether it stands for its device in the rollout's progress. A later one takes its place."""
    patience: Mapped[float]
    due_at: Mapped[float]
    """In uptime: when it turns silent, which is `patience` after its last progress."""
    changed_at: Mapped[float]
    """In uptime."""
    started_at: Mapped[float]
    updated_at: Mapped[float]


class RolloutRow(Table):
    """All that a rollout is. Devices are never assigned to it: each finds it when it polls."""

    __tablename__ = "rollouts"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[RowId]
    sha256: Mapped[str]
    builds: Mapped[dict[str, Any]]
    """Each build's variant by its hash, best first. Later uploads do not add to them."""
    plan: Mapped[dict[str, Any]]
    scope: Mapped[dict[str, Any]] = mapped_column(default=dict)

    # Its position: see rules/phases.py.
    state: Mapped[str] = mapped_column(index=True)
    phase: Mapped[int]
    reason: Mapped[str]
    soak_until: Mapped[float | None]
    forgiven: Mapped[dict[str, Any]]
    proven: Mapped[list[int]] = mapped_column(JSON)
    has_completed: Mapped[bool]
    is_overtaken: Mapped[bool]
    lacks_readings: Mapped[bool]

    is_held: Mapped[bool] = mapped_column(default=False)
    """It was restored from a backup, and no operator has told it to go on."""
    back_to: Mapped[str | None]
    """The builds of the version that it was rolled back to, with spaces between."""
    rolled_back_at: Mapped[int] = mapped_column(default=0)
    """The generation, which puts roll-backs in order whatever the clock does."""
    revision: Mapped[int] = mapped_column(default=0)
    """Rises with each decision. One that was reached from an earlier revision is dropped."""
    seats: Mapped[int] = mapped_column(default=0)
    """How high `seats_taken` may rise before the next count."""
    seats_taken: Mapped[int] = mapped_column(default=0)

    progress: Mapped[dict[str, Any]] = mapped_column(default=dict)
    findings: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """What else the last count found, by the names of the API's `Rollout`. Also `is_final`, once
    it has been counted after a roll-back."""
    trend: Mapped[list[Any]] = mapped_column(JSON, default=list)
    """The guarded metrics at earlier counts."""
    counted_at: Mapped[float | None]
    counted_uptime: Mapped[float] = mapped_column(default=0)
    count_after: Mapped[float] = mapped_column(default=0)
    """In uptime. No worker counts it again before this."""
    needs_count: Mapped[bool] = mapped_column(default=True)
    created_at: Mapped[float]
    created_by: Mapped[str]
