"""Recording what happens to a partition. The caller holds its device's lock."""

import json

from sqlalchemy import func, select

from blobtool.api.rollouts import HaltRules
from blobtool.release import Partition
from service.core.context import Transaction
from service.fleet import steps
from service.fleet.abilities import encode_floors
from service.fleet.catalog import catalog_of
from service.fleet.tables import AttemptRow, PartitionRow, UpdateRow
from service.registry.tables import ReleaseRow

_PIN_FALLS = 2
"""How often a pin is offered again to a device that keeps leaving it, before it gives up."""


def last_attempt(tx: Transaction, partition: PartitionRow) -> AttemptRow | None:
    return tx.session.get(AttemptRow, partition.attempt_id) if partition.attempt_id else None


def summary_of(attempt: AttemptRow | None) -> steps.Last | None:
    return steps.Last(*(getattr(attempt, name) for name in steps.Last._fields)) if attempt else None


def append(tx: Transaction, partition: PartitionRow, attempt: AttemptRow) -> AttemptRow:
    attempt.partition_id, attempt.started_at = partition.id, tx.now
    _touch(tx, attempt)
    partition.attempt_id = tx.add(attempt).id
    return attempt


def cancel(tx: Transaction, partition: PartitionRow) -> None:
    """Withdraw the offer that is open or owed, if there is one."""
    attempt = last_attempt(tx, partition)
    if attempt and (attempt.state in steps.OPEN or attempt.retry) and attempt.counts:
        attempt.state = "cancelled" if attempt.state in steps.OPEN else attempt.state
        attempt.counts, attempt.retry, attempt.updated_at = False, None, tx.now


def advance(
    tx: Transaction,
    partition: PartitionRow,
    attempt: AttemptRow,
    state: str,
    error: str | None = None,
) -> None:
    """Take in a report. One about an earlier attempt corrects the history, and nothing else."""
    if not steps.supersedes(state, attempt.state):
        if state == attempt.state and state in steps.FAILED:
            attempt.error = error or attempt.error
        elif state == attempt.state:
            _touch(tx, attempt)
        return
    was, attempt.state = attempt.state, state
    attempt.error = error if state in steps.FAILED else None
    _touch(tx, attempt)
    if state == "confirmed":
        _raise_floor(tx, partition, attempt)
    if attempt.id != partition.attempt_id:
        return
    partition.trial = attempt.new if state == "trial" else None
    attempt.counts = attempt.counts or state in ("trial", "reverted", "confirmed")
    attempt.retry = _retry_of(attempt, was)
    has_failed = state in steps.FAILED and not attempt.retry
    if has_failed and steps.is_restoring(attempt.cause, attempt.rollout):
        partition.lost, attempt.counts = None, False
    if state == "confirmed":
        _set_active(tx, partition, attempt.new, attempt)


def _retry_of(attempt: AttemptRow, was: str) -> str | None:
    if attempt.state not in steps.FAILED or not attempt.counts:
        return None
    if attempt.state == "failed" and attempt.kind == "delta" and was != "trial":
        return "full"
    return "delta" if attempt.retries_left else None


def observe_active(tx: Transaction, partition: PartitionRow, seen: Partition) -> None:
    """The device says what it runs, which settles whatever its reports have left open."""
    last, before, active = last_attempt(tx, partition), partition.active, seen.active
    if active == before:
        return
    if last and last.new == active and last.state != "confirmed":
        return advance(tx, partition, last, "confirmed")
    if last and _overwrote(last, before, seen):
        return _note_overwritten(tx, partition, last, seen)
    cancel(tx, partition)
    partition.trial = None
    is_back = last and active and last.old == active and last.cause != "outside"
    if last and is_back and last.state == "confirmed":
        _fall_back(tx, partition, last)
    elif active and (before or last):
        change = AttemptRow(cause="outside", old=before, new=active, state="confirmed")
        append(tx, partition, change)
    _set_active(tx, partition, active, None)


def _overwrote(attempt: AttemptRow, before: str | None, seen: Partition) -> bool:
    """Whether this attempt is why a device's one slot no longer holds its model."""
    is_empty = seen.slots == 1 and seen.active in (None, seen.builtin)
    if not is_empty or before is None or attempt.old != before or attempt.state == "confirmed":
        return False
    has_begun = attempt.kind == "full" or attempt.state in ("trial", *steps.FAILED)
    return has_begun or _is_installing(attempt, seen) or _has_dropped(attempt, seen)


def _note_overwritten(
    tx: Transaction, partition: PartitionRow, attempt: AttemptRow, seen: Partition
) -> None:
    if _is_installing(attempt, seen):
        return
    if attempt.state == "trial" or _has_dropped(attempt, seen):
        revert(tx, partition, attempt, seen)
    if attempt.state not in steps.OPEN:
        _set_active(tx, partition, seen.active, None)
        partition.lost = attempt.old


def _is_installing(attempt: AttemptRow, seen: Partition) -> bool:
    return seen.updating or attempt.new in (seen.trial, seen.pending)


def _has_dropped(attempt: AttemptRow, seen: Partition) -> bool:
    return seen.last_failure is not None and seen.last_failure.sha256 == attempt.new


def revert(tx: Transaction, partition: PartitionRow, attempt: AttemptRow, seen: Partition) -> None:
    """Record a dropped trial that the device's status shows, and that no report has told of."""
    failure = seen.last_failure
    words = failure.message if failure and failure.sha256 in (None, attempt.new) else ""
    if attempt.state not in steps.FAILED:
        advance(tx, partition, attempt, "reverted", words or "it dropped the model on trial")


def _fall_back(tx: Transaction, partition: PartitionRow, confirmed: AttemptRow) -> None:
    """A new entry, so that a late copy of the confirmation cannot undo it."""
    facts = "cause", "rollout", "old", "new", "retries_left"
    fallen = AttemptRow(state="reverted", **{name: getattr(confirmed, name) for name in facts})
    fallen.error = "it went back to its earlier model after confirming this one"
    falls = select(func.count()).where(
        AttemptRow.error == fallen.error, AttemptRow.new == fallen.new
    )
    falls = falls.where(AttemptRow.partition_id == partition.id)
    insists = fallen.cause == "pin" and tx.session.scalars(falls).one() < _PIN_FALLS
    fallen.retry = "delta" if insists or confirmed.retries_left else None
    confirmed.counts = False
    append(tx, partition, fallen)


def _set_active(
    tx: Transaction, partition: PartitionRow, active: str | None, cause: AttemptRow | None
) -> None:
    """Also note which rollout brought this version, since only that one can take it back."""
    installs = select(AttemptRow).filter_by(partition_id=partition.id, cause="rollout", new=active)
    if cause and cause.cause == "rollback" and cause.rollout:  # So roll-backs cannot circle.
        installs = installs.where(AttemptRow.rollout < cause.rollout)
    if cause is None or cause.cause != "rollout":
        cause = tx.session.scalar(installs.order_by(AttemptRow.id.desc()).limit(1))
    partition.active, partition.lost = active, None
    partition.installed_by, partition.previous = (
        (cause.rollout, cause.old) if cause else (None, None)
    )


def _raise_floor(tx: Transaction, partition: PartitionRow, attempt: AttemptRow) -> None:
    query = select(ReleaseRow.key_id, ReleaseRow.sequence).join(UpdateRow)
    release = tx.session.execute(query.where(UpdateRow.id == attempt.update_id)).first()
    if release and release.key_id:
        floors = json.loads(partition.floors)
        floors[release.key_id] = max(floors.get(release.key_id, 0), release.sequence)
        partition.floors = encode_floors(floors)


def _touch(tx: Transaction, attempt: AttemptRow) -> None:
    rollout = catalog_of(tx).rollouts.get(attempt.rollout) if attempt.rollout else None
    patience = (rollout.plan.halt if rollout else HaltRules()).silence_seconds
    attempt.updated_at, attempt.due_at = tx.now, tx.now + patience
