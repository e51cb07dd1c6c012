from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from service.core.tables import NEVER_REUSE_IDS, RowId, Table


class TokenRow(Table):
    __tablename__ = "tokens"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[RowId]
    name: Mapped[str]
    role: Mapped[str]
    digest: Mapped[str] = mapped_column(unique=True)
    tags: Mapped[list[str]]
    uses_left: Mapped[int | None]
    models: Mapped[list[str]] = mapped_column(default=list)
    products: Mapped[list[str]] = mapped_column(default=list)
    needs_approval: Mapped[bool] = mapped_column(default=False)
    revoked: Mapped[bool] = mapped_column(default=False)
    expires_at: Mapped[float | None]
    created_at: Mapped[float]


class SessionRow(Table):
    """A browser that is signed in to the dashboard."""

    __tablename__ = "sessions"

    digest: Mapped[str] = mapped_column(primary_key=True)
    token_id: Mapped[int] = mapped_column(ForeignKey("tokens.id"))
    expires_at: Mapped[float]
