from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from service.core.tables import NEVER_REUSE_IDS, RowId, Table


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
