"""The database's side of background work: rows that are owed a job, and workers that are alive.

A request never talks to the queue. It commits a row in the state `pending`, in the same
transaction as its other changes, and a worker hands that row to the queue. For as long as the row
stays pending it is handed over again every few seconds, which does nothing while the queue still
has its job. So an outage, a restore or a deleted queue loses no work.
"""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from sqlalchemy import ColumnElement, delete, select, update

from service.audit.tables import DeliveryRow
from service.core.context import Context, Transaction
from service.core.jobs import JobRow
from service.jobs.delivery import deliver
from service.jobs.patches import RETRY_FAILED_SECONDS, make_delta
from service.jobs.tables import WorkerRow, holds_lease
from service.registry.tables import DeltaRow

_BATCH = 100


class JobType(NamedTuple):
    table: type[JobRow]
    run: Callable[[Context, int, str], None]


JOB_TYPES = {"deltas": JobType(DeltaRow, make_delta), "deliveries": JobType(DeliveryRow, deliver)}

Enqueue = Callable[[str, Mapping[str, int]], None]
"""Given a kind, and the id of each job's row. It skips the jobs that the queue already has."""


def dispatch(context: Context, enqueue: Enqueue) -> None:
    for kind, (table, _) in JOB_TYPES.items():
        with context.reading() as tx:
            is_due = _is_due(tx, table)
            query = select(table.job, table.id).where(is_due).order_by(table.due_at).limit(_BATCH)
            due = {row.job: row.id for row in tx.session.execute(query)}
        if not due:
            continue
        enqueue(kind, due)
        with context.writing() as tx:
            rows = select(table.id).where(is_due, table.id.in_(due.values()), table.job.in_(due))
            unlocked = table.id.in_(rows.with_for_update(key_share=True, skip_locked=True))
            look_again = tx.now + context.settings.lease_seconds / 3
            tx.session.execute(update(table).where(unlocked).values(due_at=look_again))


def _is_due(tx: Transaction, table: type[JobRow]) -> ColumnElement[bool]:
    """Only a retry is ever due far ahead. Any other such row is from before a step of the clock."""
    is_too_late = (table.tries == 0) & (table.due_at > tx.now + tx.context.settings.lease_seconds)
    return (table.state == "pending") & ((table.due_at <= tx.now) | is_too_late)


def give_up(context: Context, jobs: Collection[str], error: str) -> None:
    with context.writing() as tx:
        failed = {"state": "failed", "error": error, "due_at": tx.now + RETRY_FAILED_SECONDS}
        for table, _ in JOB_TYPES.values():
            rows = update(table).where(table.state == "pending", table.job.in_(jobs))
            tx.session.execute(rows.values(failed))


def renew_lease(context: Context, worker: str) -> set[str]:
    """Say that this worker is alive. Returns all workers that are."""
    with context.writing() as tx:
        lease = {"alive_until": tx.now + context.settings.lease_seconds}
        insert = context.database.insert(WorkerRow).values(name=worker, **lease)
        tx.session.execute(insert.on_conflict_do_update(index_elements=["name"], set_=lease))
        gone = select(WorkerRow.name).where(~holds_lease(tx)).with_for_update(skip_locked=True)
        tx.session.execute(delete(WorkerRow).where(WorkerRow.name.in_(gone)))
        return set(tx.session.scalars(select(WorkerRow.name)))


def end_lease(context: Context, worker: str) -> None:
    with context.writing() as tx:
        tx.session.execute(delete(WorkerRow).where(WorkerRow.name == worker))
