from typing import Any

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from service.core.jobs import JobRow
from service.core.tables import NEVER_REUSE_IDS, RowId, Table


class EventRow(Table):
    __tablename__ = "events"
    __table_args__ = Index(None, "action", "id"), Index(None, "subject", "id"), NEVER_REUSE_IDS

    id: Mapped[RowId]
    at: Mapped[float]
    actor: Mapped[str]
    action: Mapped[str]
    subject: Mapped[str]
    detail: Mapped[dict[str, Any]]


class WebhookRow(Table):
    __tablename__ = "webhooks"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[RowId]
    url: Mapped[str]
    events: Mapped[list[str]]
    secret: Mapped[str]
    created_at: Mapped[float]


class DeliveryRow(JobRow):
    __tablename__ = "deliveries"
    __table_args__ = (
        Index(None, "state", "due_at"),
        Index(None, "webhook_id", "id"),
        NEVER_REUSE_IDS,
    )

    webhook_id: Mapped[int] = mapped_column(ForeignKey("webhooks.id", ondelete="CASCADE"))
    event: Mapped[int] = mapped_column(ForeignKey("events.id"))
