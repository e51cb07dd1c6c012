"""Attempts as operators see them."""

from collections.abc import Sequence
from functools import partial

from sqlalchemy import ColumnElement, Select, and_, case, or_, select

from blobtool.api.common import Page
from blobtool.api.devices import Attempt
from service.core.context import Transaction
from service.core.paging import Paging, page_of, view
from service.fleet.rules.attempts import FAILED, OPEN
from service.fleet.tables import AttemptRow, DeviceRow, PartitionRow
from service.fleet.uptime import moment


def shown_state(uptime: float | ColumnElement[float]) -> ColumnElement[str]:
    """Silence is worked out when it is asked about, so no job has to mark it."""
    retrying = and_(AttemptRow.state.in_(FAILED), AttemptRow.retry.is_not(None), AttemptRow.counts)
    overdue = and_(or_(AttemptRow.state.in_(OPEN), retrying), AttemptRow.due_at <= uptime)
    return case((overdue, "silent"), (retrying, "retrying"), else_=AttemptRow.state)


def attempts_by_id(tx: Transaction, ids: Sequence[int]) -> dict[int, Attempt]:
    query = (
        select(AttemptRow, shown_state(moment(tx).uptime), PartitionRow.name, DeviceRow.name)
        .join(PartitionRow, PartitionRow.id == AttemptRow.partition_id)
        .join(DeviceRow)
        .where(AttemptRow.id.in_(ids))
    )
    return {
        row.id: view(Attempt, row, state=state, partition=partition, device=device)
        for row, state, partition, device in tx.session.execute(query)
    }


def attempts_page(tx: Transaction, query: Select[AttemptRow], paging: Paging) -> Page[Attempt]:
    return page_of(tx, query, AttemptRow.id, paging, partial(_show, tx))


def _show(tx: Transaction, rows: Sequence[AttemptRow]) -> list[Attempt]:
    shown = attempts_by_id(tx, [row.id for row in rows])
    return [shown[row.id] for row in rows if row.id in shown]
