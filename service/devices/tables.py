from typing import Any

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from service.core.tables import NEVER_REUSE_IDS, RowId, Table


class BuildRow(Table):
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
