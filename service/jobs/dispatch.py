"""Hands owed work to the queue, and hands it over again when its run was lost.

Requests only commit rows, so nothing that was acknowledged depends on the queue's own state.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from sqlalchemy import delete, select, update

from service.audit.tables import DeliveryRow
from service.core.context import Context
from service.core.jobs import JobRow, new_job_id
from service.jobs.delivery import deliver
from service.jobs.patches import make_delta
from service.jobs.tables import WorkerRow
from service.registry.tables import DeltaRow

_BATCH = 100


class Kind(NamedTuple):
    table: type[JobRow]
    run: Callable[[Context, int, str], None]


KINDS = {"deltas": Kind(DeltaRow, make_delta), "deliveries": Kind(DeliveryRow, deliver)}


class Run(NamedTuple):
    has_ended: bool
    worker: str | None
    """None while it waits in the queue."""


class Queue(Protocol):
    def runs(self, jobs: list[str]) -> dict[str, Run]: ...

    def enqueue(self, kind: str, row_id: int, job: str) -> None:
        """Does nothing if the queue already has this job."""

    def forget(self, jobs: list[str]) -> None: ...


def beat(context: Context, worker: str) -> None:
    """Say that this worker lives, for one more lease."""
    with context.writing() as tx:
        lease = {"alive_until": tx.now + context.settings.lease_seconds}
        insert = context.database.insert(WorkerRow).values(name=worker, **lease)
        tx.session.execute(insert.on_conflict_do_update(index_elements=["name"], set_=lease))


def sign_off(context: Context, worker: str) -> None:
    with context.writing() as tx:
        is_gone = (WorkerRow.name == worker) | (WorkerRow.alive_until < tx.now)
        tx.session.execute(delete(WorkerRow).where(is_gone))


def dispatch(context: Context, queue: Queue) -> None:
    for name, kind in KINDS.items():
        table = kind.table
        with context.reading() as tx:
            due = select(table.id, table.job).where(
                table.state == "pending", table.due_at <= tx.now
            )
            rows = tx.session.execute(due.order_by(table.due_at).limit(_BATCH)).all()
        if rows:
            _hand_over(context, queue, name, {job: row_id for row_id, job in rows})


def _hand_over(context: Context, queue: Queue, name: str, rows: dict[str, int]) -> None:
    table, runs = KINDS[name].table, queue.runs(list(rows))
    fresh, lost = [], []
    with context.writing() as tx:
        alive = select(WorkerRow.name).where(WorkerRow.alive_until > tx.now)
        workers = {None, *tx.session.scalars(alive)}
        look_again = tx.now + context.settings.lease_seconds / 3
        for job, row_id in sorted(rows.items()):
            run, next_job = runs.get(job), job
            if run and (run.has_ended or run.worker not in workers):
                next_job = new_job_id()
                lost.append(job)
            same = update(table).where(
                table.id == row_id, table.job == job, table.state == "pending"
            )
            same = same.where(table.due_at <= tx.now).values(job=next_job, due_at=look_again)
            if tx.session.scalar(same.returning(table.id)) and (not run or next_job != job):
                fresh.append((row_id, next_job))
    for row_id, job in fresh:
        queue.enqueue(name, row_id, job)
    queue.forget(lost)
