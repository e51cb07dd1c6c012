from typing import Any

from sqlalchemy import ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from service.core.jobs import JobRow
from service.core.tables import NEVER_REUSE_IDS, RowId, Table


class ModelRow(Table):
    __tablename__ = "models"

    name: Mapped[str] = mapped_column(primary_key=True)
    last_number: Mapped[int]
    """A number is not given again after its version has been collected."""
    created_at: Mapped[float]


MAIN = ""
"""The variant of a build that was pushed without one."""


class VersionRow(Table):
    """One build. The builds of a version share its number, its label and whether it is retired."""

    __tablename__ = "versions"
    __table_args__ = (
        UniqueConstraint("sha256", "model"),
        UniqueConstraint("model", "number", "variant"),
        UniqueConstraint("model", "label", "variant"),
        Index(None, "parent"),
        Index(None, "device"),
        NEVER_REUSE_IDS,
    )

    id: Mapped[RowId]
    model: Mapped[str] = mapped_column(ForeignKey("models.name"))
    sha256: Mapped[str]
    number: Mapped[int]
    variant: Mapped[str] = mapped_column(default=MAIN)
    model_file: Mapped[str | None]
    """The SHA-256 of the model before it was packed, by which a second push of it is known."""
    size: Mapped[int]
    needs: Mapped[bytes]
    """What it needs of the firmware, encoded as in a release."""
    label: Mapped[str | None]
    parent: Mapped[str | None]
    notes: Mapped[str]
    metrics: Mapped[dict[str, Any]]
    origin: Mapped[str]
    commit: Mapped[str | None]
    run_url: Mapped[str | None]
    fitted_from: Mapped[str | None]
    device: Mapped[str | None]
    steps: Mapped[int | None]
    samples: Mapped[int | None]
    warnings: Mapped[list[str]]
    retired: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[float]
    created_by: Mapped[str]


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


UNSIGNED = ""


class ReleaseRow(Table):
    """Kept for ever, so that a sequence number is never given to two blobs."""

    __tablename__ = "releases"
    __table_args__ = UniqueConstraint("product", "partition", "key_id", "sequence"), NEVER_REUSE_IDS

    id: Mapped[RowId]
    product: Mapped[str]
    partition: Mapped[str]
    key_id: Mapped[str]
    sequence: Mapped[int]
    sha256: Mapped[str] = mapped_column(index=True)
    signed_by: Mapped[str]
    data: Mapped[bytes]
    withdrawn: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[float]


class EncryptionKeyRow(Table):
    __tablename__ = "encryption_keys"

    product: Mapped[str] = mapped_column(primary_key=True)
    key_id: Mapped[str] = mapped_column(primary_key=True)
    secret: Mapped[bytes]
    created_at: Mapped[float]
