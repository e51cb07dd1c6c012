from sqlalchemy import UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from service.core.tables import NEVER_REUSE_IDS, RowId, Table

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
    created_at: Mapped[float]
