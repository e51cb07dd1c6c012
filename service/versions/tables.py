from typing import Any

from sqlalchemy import ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from service.core.tables import NEVER_REUSE_IDS, RowId, Table


class ModelRow(Table):
    __tablename__ = "models"

    name: Mapped[str] = mapped_column(primary_key=True)
    last_number: Mapped[int]
    """A number is not given again after its version has been collected."""
    created_at: Mapped[float]


class VersionRow(Table):
    __tablename__ = "versions"
    __table_args__ = (
        UniqueConstraint("sha256", "model"),
        UniqueConstraint("model", "number"),
        UniqueConstraint("model", "label"),
        Index(None, "parent"),
        Index(None, "device"),
        NEVER_REUSE_IDS,
    )

    id: Mapped[RowId]
    model: Mapped[str] = mapped_column(ForeignKey("models.name"))
    sha256: Mapped[str]
    number: Mapped[int]
    size: Mapped[int]
    needs: Mapped[bytes]
    """What it needs of the firmware, encoded as in a release."""
    label: Mapped[str | None]
    parent: Mapped[str | None]
    notes: Mapped[str]
    metrics: Mapped[dict[str, Any]]
    origin: Mapped[str]
    device: Mapped[str | None]
    steps: Mapped[int | None]
    samples: Mapped[int | None]
    warnings: Mapped[list[str]]
    retired: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[float]
    created_by: Mapped[str]
