from typing import Any

from sqlalchemy import ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from service.core.tables import NEVER_REUSE_IDS, RowId, Table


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
    build_id: Mapped[int | None] = mapped_column(ForeignKey("builds.id"))
    tags: Mapped[list[str]] = mapped_column(default=list)
    attributes: Mapped[dict[str, Any]] = mapped_column(default=dict)
    reported: Mapped[dict[str, Any]] = mapped_column(default=dict)
    labels: Mapped[str] = mapped_column(default="\n")
    """All that a target can ask about, in one text. See labels.py."""
    last_seen: Mapped[float | None]
    """Not indexed, so that writing it touches no index."""
    created_at: Mapped[float]

    partitions: Mapped[list["PartitionRow"]] = relationship(
        order_by="PartitionRow.position", cascade="all, delete-orphan", passive_deletes=True
    )


class PartitionRow(Table):
    __tablename__ = "partitions"
    __table_args__ = UniqueConstraint("device_id", "name"), NEVER_REUSE_IDS

    id: Mapped[RowId]
    device_id: Mapped[int] = mapped_column(ForeignKey("devices.id", ondelete="CASCADE"))
    name: Mapped[str]
    """Empty on a device that was pinned before it first said what it has."""
    position: Mapped[int]
    active: Mapped[str | None] = mapped_column(index=True)
    trial: Mapped[str | None]
    floors: Mapped[str] = mapped_column(default="{}")
    """JSON with sorted keys, so that equal floors group together."""
    state: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """The rest of what it reports that changes from update to update."""
    pinned: Mapped[str | None]
    installed_by: Mapped[int | None]
    """The rollout that installed `active`."""
    previous: Mapped[str | None]
    """What it ran before that rollout."""
    lost: Mapped[str | None]
    """The model that a failed update overwrote in its one slot, until it has that again."""
    attempt_id: Mapped[int | None]
    """The latest."""


class ReadingRow(Table):
    __tablename__ = "readings"

    partition_id: Mapped[int] = mapped_column(
        ForeignKey("partitions.id", ondelete="CASCADE"), primary_key=True
    )
    sha256: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[float]
    at: Mapped[float | None]


class UpdateRow(Table):
    """A release followed by a patch: the bytes that a receiver takes."""

    __tablename__ = "updates"

    id: Mapped[str] = mapped_column(primary_key=True)
    """The start of `digest`, so that a URL can never come to mean other bytes."""
    release_id: Mapped[int] = mapped_column(ForeignKey("releases.id"))
    delta_id: Mapped[int] = mapped_column(ForeignKey("deltas.id", ondelete="CASCADE"), index=True)
    size: Mapped[int]
    digest: Mapped[str]


class AttemptRow(Table):
    __tablename__ = "attempts"
    __table_args__ = (
        Index(None, "partition_id", "rollout"),
        Index(None, "state", "rollout", "due_at"),
        Index(None, "rollout", "updated_at"),
        NEVER_REUSE_IDS,
    )

    id: Mapped[RowId]
    partition_id: Mapped[int] = mapped_column(ForeignKey("partitions.id", ondelete="CASCADE"))
    cause: Mapped[str]
    rollout: Mapped[int | None]
    old: Mapped[str | None]
    new: Mapped[str]
    update_id: Mapped[str | None] = mapped_column(index=True)
    kind: Mapped[str | None]
    size: Mapped[int] = mapped_column(default=0)
    full_size: Mapped[int] = mapped_column(default=0)
    state: Mapped[str]
    error: Mapped[str | None]
    retry: Mapped[str | None]
    """If it failed and the device gets another offer, of which kind: `delta` or `full`."""
    retries_left: Mapped[int] = mapped_column(default=0)
    counts: Mapped[bool] = mapped_column(default=True)
    """Whether it stands for its device in the rollout's progress. A later one takes its place."""
    due_at: Mapped[float]
    """When it turns silent, if nothing more is heard."""
    started_at: Mapped[float]
    updated_at: Mapped[float]


class RolloutRow(Table):
    """All that a rollout is. Devices are never assigned to it: each finds it when it polls."""

    __tablename__ = "rollouts"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[RowId]
    sha256: Mapped[str]
    plan: Mapped[dict[str, Any]]
    state: Mapped[str] = mapped_column(index=True)
    phase: Mapped[int]
    reason: Mapped[str]
    soak_until: Mapped[float | None]
    forgiven: Mapped[dict[str, Any]]
    back_to: Mapped[str | None]
    revision: Mapped[int] = mapped_column(default=0)
    """Rises with each decision. One that was reached from an earlier revision is dropped."""
    seats: Mapped[int] = mapped_column(default=0)
    """How many devices may be offered it so far."""
    seats_taken: Mapped[int] = mapped_column(default=0)
    progress: Mapped[dict[str, Any]] = mapped_column(default=dict)
    counted_at: Mapped[float | None]
    count_after: Mapped[float] = mapped_column(default=0)
    """No worker counts it again before this time."""
    created_at: Mapped[float]
    created_by: Mapped[str]
