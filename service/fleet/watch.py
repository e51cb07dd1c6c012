"""Counting rollouts and letting the rules move them. Any number of processes may do it at once."""

import time
from dataclasses import asdict

from sqlalchemy import func, or_, select, update

from blobtool.api.rollouts import Progress
from service.audit.events import record
from service.core.context import Context, Transaction
from service.fleet import rules
from service.fleet.catalog import catalog_of
from service.fleet.census import count_progress, take_census
from service.fleet.dry_run import request_patches
from service.fleet.goals import Live
from service.fleet.rules import Position
from service.fleet.tables import AttemptRow, DeviceRow, RolloutRow

EVERY_DEVICE = 2**62
SMALL_FLEET = 20_000
_IDLE_SECONDS = 60
_REST_PER_COUNT = 4
"""After a count, a rollout rests this many times as long as the count took."""
_ACTIONS = {
    "advance": "advanced",
    "ask": "awaiting_approval",
    "finish": "completed",
    "halt": "halted",
    "pause": "paused",
    "resume": "resumed",
    "approve": "approved",
    "retry": "retried",
    "abort": "aborted",
    "roll-back": "rolled_back",
}


def watch_rollouts(context: Context) -> None:
    with context.reading() as tx:
        due = _due(tx)
    for rollout_id in due:
        if _claim(context, rollout_id):
            recount(context, rollout_id)


def recount_if_quick(context: Context, rollout_id: int) -> None:
    """Lets a small fleet's operator see the effect of a command in its answer."""
    with context.reading() as tx:
        devices = tx.session.scalar(select(func.max(DeviceRow.id))) or 0
    if devices <= SMALL_FLEET:
        recount(context, rollout_id)


def recount(context: Context, rollout_id: int) -> None:
    """Count without any lock, then decide, unless another decision was made in the meantime."""
    started = time.perf_counter()
    with context.reading() as tx:
        seen = tx.session.get(RolloutRow, rollout_id)
        catalog = catalog_of(tx)
        if seen is None or (rollout := catalog.rollouts.get(rollout_id)) is None:
            return
        counted_at, census = tx.now, take_census(tx, catalog, rollout)
        progress = count_progress(tx, rollout, census)
    rest = _REST_PER_COUNT * (time.perf_counter() - started)
    if seen.state in rules.UNFINISHED:
        with context.writing() as tx:
            request_patches(tx, catalog, rollout.sha256, census.waiting)
    with context.writing() as tx:
        tx.lock()
        row = tx.session.get_one(RolloutRow, rollout_id, with_for_update=True)
        if row.revision == seen.revision and counted_at >= (row.counted_at or 0):
            row.counted_at, row.count_after = counted_at, tx.now + rest
            _decide(tx, row, rollout, progress, max(0, seen.seats_taken - progress.offered))


def _decide(
    tx: Transaction, row: RolloutRow, rollout: Live, progress: Progress, vacated: int
) -> None:
    plan = rollout.plan
    progress.reached = rules.room(plan, row.phase, progress.eligible)
    move(tx, row, *rules.judge(position_of(row), plan, progress, tx.now))
    progress.reached = rules.room(plan, row.phase, progress.eligible)
    row.progress = progress.model_dump()
    takes_all = row.phase > 0 and plan.phases[row.phase - 1].percent == 100
    seats = EVERY_DEVICE if takes_all else progress.reached + vacated
    if seats != row.seats:
        row.seats = seats
        tx.invalidate()


def position_of(row: RolloutRow) -> Position:
    return Position(row.state, row.phase, row.reason, row.soak_until, row.forgiven)


def move(tx: Transaction, row: RolloutRow, position: Position, events: list[str]) -> None:
    """Store a locked rollout's new position, and announce the events that led to it."""
    for name, value in asdict(position).items():
        setattr(row, name, value)
    if events:
        row.revision += 1
        row.count_after = 0
        tx.invalidate()
    for event in events:
        detail = {"sha256": row.sha256, "phase": row.phase, "reason": row.reason}
        record(tx, f"rollout.{_ACTIONS[event]}", str(row.id), model=row.plan["model"], **detail)


def _due(tx: Transaction) -> list[int]:
    """Those that may advance or have news. The rest are due at times, older ones less often."""
    margin = 2 * tx.context.settings.tick_seconds + 1
    answered = select(AttemptRow.id).where(
        AttemptRow.rollout == RolloutRow.id, AttemptRow.updated_at > RolloutRow.counted_at - margin
    )
    newer = select(func.max(RolloutRow.id)).correlate(None).scalar_subquery() - RolloutRow.id
    query = select(RolloutRow.id).where(
        RolloutRow.count_after <= tx.now,
        or_(
            RolloutRow.state.in_(["running", "awaiting_approval"]),
            RolloutRow.count_after == 0,
            RolloutRow.count_after < tx.now - _IDLE_SECONDS * (1 + newer),
            answered.exists(),
        ),
    )
    return list(tx.session.scalars(query.order_by(RolloutRow.id.desc())))


def _claim(context: Context, rollout_id: int) -> bool:
    """Spares other workers the same count. Correctness rests on the revision, not on this."""
    with context.writing() as tx:
        claim = update(RolloutRow).where(
            RolloutRow.id == rollout_id, RolloutRow.count_after <= tx.now
        )
        claim = claim.values(count_after=tx.now + context.settings.lease_seconds)
        return tx.session.scalar(claim.returning(RolloutRow.id)) is not None
