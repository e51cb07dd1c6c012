import secrets

from sqlalchemy.orm import Mapped, mapped_column

from service.core.tables import RowId, Table


def new_job_id() -> str:
    return secrets.token_hex(12)


class JobRow(Table):
    """A row that is owed some work. It is committed with the request that caused it."""

    __abstract__ = True

    id: Mapped[RowId]
    state: Mapped[str] = mapped_column(default="pending")
    job: Mapped[str] = mapped_column(default=new_job_id)
    """The id of its present run in the queue. A run that has been replaced does nothing."""
    due_at: Mapped[float]
    """While it is pending, when a worker should next see to it."""
    tries: Mapped[int] = mapped_column(default=0)
    error: Mapped[str | None]


class WorkerRow(Table):
    __tablename__ = "workers"

    name: Mapped[str] = mapped_column(primary_key=True)
    alive_until: Mapped[float]
