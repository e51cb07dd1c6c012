"""After a restore, the service knows only the past. It offers nothing until an operator says so."""

import secrets

from sqlalchemy import func, or_, select, text, update

from blobtool.api.devices import Held
from service.audit.events import record
from service.core.context import Transaction
from service.fleet.queries import what_is_held
from service.fleet.rollouts import carry_out
from service.fleet.rules.attempts import OPEN
from service.fleet.rules.phases import OFFERING
from service.fleet.tables import AttemptRow, PartitionRow, RolloutRow

_REASON = "it was restored from a backup, and devices may have moved on since"
_LEAST_GAP = 1_000_000


def hold_fleet(tx: Transaction) -> Held:
    tx.invalidate()
    for row in tx.session.scalars(select(RolloutRow).order_by(RolloutRow.id)):
        if row.state in OFFERING:
            carry_out(tx, row, "pause")
            row.reason, row.is_held, row.proven = _REASON, True, []
        elif row.state == "rolled_back":
            row.is_held = True
    under_way = select(AttemptRow.partition_id).where(AttemptRow.state.in_(OPEN))
    affected = or_(
        PartitionRow.pinned.is_not(None),
        PartitionRow.lost_below.is_not(None),
        PartitionRow.id.in_(under_way),
    )
    tx.session.execute(update(PartitionRow).where(affected).values(is_held=True))
    _skip_attempt_ids(tx)
    held = what_is_held(tx)
    record(tx, "fleet.restored", "fleet", **held.model_dump())
    return held


def resume_fleet(tx: Transaction) -> Held:
    """Returns what was held."""
    tx.reach.require_all("resume the whole fleet")
    tx.invalidate()
    held = what_is_held(tx)
    for row in tx.session.scalars(select(RolloutRow).where(RolloutRow.is_held).with_for_update()):
        if row.state == "paused":
            carry_out(tx, row, "resume")
        row.is_held, row.needs_count = False, True
    tx.session.execute(update(PartitionRow).where(PartitionRow.is_held).values(is_held=False))
    record(tx, "fleet.resumed", "fleet", **held.model_dump())
    return held


def _skip_attempt_ids(tx: Transaction) -> None:
    """A gateway may still hold reports on offers that were made after the backup."""
    highest = tx.session.scalar(select(func.max(AttemptRow.id))) or 0
    values = {"start": highest + _LEAST_GAP + secrets.randbelow(_LEAST_GAP)}
    if tx.context.database.is_sqlite:
        tx.session.execute(text("DELETE FROM sqlite_sequence WHERE name = 'attempts'"))
        tx.session.execute(text("INSERT INTO sqlite_sequence VALUES ('attempts', :start)"), values)
    else:
        sequence = func.pg_get_serial_sequence("attempts", "id")
        tx.session.execute(select(func.setval(sequence, values["start"])))
