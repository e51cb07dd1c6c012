"""What every job does first and last."""

from typing import TypeVar

from sqlalchemy import select

from service.core.context import Work
from service.jobs.tables import JobRow

Row = TypeVar("Row", bound=JobRow)


def claimed(work: Work, table: type[Row], row_id: int, job: str) -> Row | None:
    """The locked row, unless its work is done or has been handed to another run."""
    query = select(table).where(table.id == row_id, table.job == job, table.state == "pending")
    return work.session.scalar(query.with_for_update(key_share=True))
