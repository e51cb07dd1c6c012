from sqlalchemy import ColumnElement
from sqlalchemy.orm import Mapped, mapped_column

from service.core.context import Transaction
from service.core.tables import Table


class WorkerRow(Table):
    __tablename__ = "workers"

    name: Mapped[str] = mapped_column(primary_key=True)
    alive_until: Mapped[float]


def holds_lease(tx: Transaction) -> ColumnElement[bool]:
    """A lease that ends too far ahead is from before the clock was set back."""
    latest = tx.now + 2 * max(tx.context.settings.lease_seconds, 15)
    return (WorkerRow.alive_until > tx.now) & (WorkerRow.alive_until <= latest)
