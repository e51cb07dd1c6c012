from typing import Any

from sqlalchemy import Index
from sqlalchemy.orm import Mapped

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
