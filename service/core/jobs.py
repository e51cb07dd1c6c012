"""Rows that are owed work in the background."""

import secrets
from typing import TypeVar

from sqlalchemy import select
from sqlalchemy.orm import Mapped, mapped_column

from service.core.context import Transaction
from service.core.tables import RowId, Table


def new_job_id() -> str:
    return secrets.token_hex(12)


class JobRow(Table):
    """A row that is owed some work. It is committed with the request that caused it."""

    __abstract__ = True

    id: Mapped[RowId]
    state: Mapped[str] = mapped_column(default="pending")
    job: Mapped[str] = mapped_column(default=new_job_id)
    """Its id in the queue. Each new try gets a new one, so a stale job does nothing."""
    due_at: Mapped[float]
    """While it is pending, when a worker should next see to it."""
    tries: Mapped[int] = mapped_column(default=0)
    error: Mapped[str | None]


Row = TypeVar("Row", bound=JobRow)


def lock_pending(tx: Transaction, table: type[Row], row_id: int, job: str) -> Row | None:
    """The locked row, unless its work is done or belongs to a later try."""
    query = select(table).where(table.id == row_id, table.job == job, table.state == "pending")
    return tx.session.scalar(query.with_for_update(key_share=True))
