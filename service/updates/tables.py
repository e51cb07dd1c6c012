from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from service.core.tables import NEVER_REUSE_IDS, RowId, Table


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
