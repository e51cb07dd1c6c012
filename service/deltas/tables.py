from sqlalchemy import Index, UniqueConstraint
from sqlalchemy.orm import Mapped

from service.core.tables import NEVER_REUSE_IDS
from service.jobs.tables import JobRow

NO_BASE = "none"


class DeltaRow(JobRow):
    """Pending, then ready or failed. A ready patch's bytes never change."""

    __tablename__ = "deltas"
    __table_args__ = (
        UniqueConstraint("result", "base", "codec", "memory", "window"),
        Index(None, "state", "due_at"),
        NEVER_REUSE_IDS,
    )

    base: Mapped[str]
    result: Mapped[str]
    codec: Mapped[int]
    memory: Mapped[int]
    window: Mapped[int]
    digest: Mapped[str | None]
    size: Mapped[int | None]
