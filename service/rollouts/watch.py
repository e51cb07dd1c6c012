"""Counting rollouts and letting the rules move them. Any number of processes may do it at once."""

import time
from dataclasses import asdict

from sqlalchemy import func, or_, select, update

from blobtool.api.rollouts import Progress
from service.audit.service import record
from service.core.context import Context, Work
from service.devices.tables import DeviceRow
from service.rollouts import rules
from service.rollouts.catalog import catalog_of
from service.rollouts.census import count_progress, take_census
from service.rollouts.dry_run import request_patches
from service.rollouts.goals import Live
from service.rollouts.rules import Position
from service.rollouts.tables import RolloutRow
from service.updates.tables import AttemptRow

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
    with context.reading() as work:
        due = _due(work)
    for rollout_id in due:
        if _claim(context, rollout_id):
            recount(context, rollout_id)


def recount_if_quick(context: Context, rollout_id: int) -> None:
    """Lets a small fleet's operator see the effect of a command in its answer."""
    with context.reading() as work:
        devices = work.session.scalar(select(func.max(DeviceRow.id))) or 0
    if devices <= SMALL_FLEET:
        recount(context, rollout_id)


def recount(context: Context, rollout_id: int) -> None:
    """Count without any lock, then decide, unless another decision was made in the meantime."""
    started = time.perf_counter()
    with context.reading() as work:
        seen = work.session.get(RolloutRow, rollout_id)
        catalog = catalog_of(work)
        if seen is None or (rollout := catalog.rollouts.get(rollout_id)) is None:
            return
        counted_at, census = work.now, take_census(work, catalog, rollout)
        progress = count_progress(work, rollout, census)
    rest = _REST_PER_COUNT * (time.perf_counter() - started)
    if seen.state in rules.UNFINISHED:
        with context.writing() as work:
            request_patches(work, catalog, rollout.sha256, census.waiting)
    with context.writing() as work:
        work.lock()
        row = work.session.get_one(RolloutRow, rollout_id, with_for_update=True)
        if row.revision == seen.revision and counted_at >= (row.counted_at or 0):
            row.counted_at, row.count_after = counted_at, work.now + rest
            _decide(work, row, rollout, progress, max(0, seen.seats_taken - progress.offered))


def _decide(work: Work, row: RolloutRow, rollout: Live, progress: Progress, vacated: int) -> None:
    plan = rollout.plan
    progress.reached = rules.room(plan, row.phase, progress.eligible)
    move(work, row, *rules.judge(position_of(row), plan, progress, work.now))
    progress.reached = rules.room(plan, row.phase, progress.eligible)
    row.progress = progress.model_dump()
    takes_all = row.phase > 0 and plan.phases[row.phase - 1].percent == 100
    seats = EVERY_DEVICE if takes_all else progress.reached + vacated
    if seats != row.seats:
        row.seats = seats
        work.invalidate()


def position_of(row: RolloutRow) -> Position:
    return Position(row.state, row.phase, row.reason, row.soak_until, row.forgiven)


def move(work: Work, row: RolloutRow, position: Position, events: list[str]) -> None:
    """Store a locked rollout's new position, and announce the events that led to it."""
    for name, value in asdict(position).items():
        setattr(row, name, value)
    if events:
        row.revision += 1
        row.count_after = 0
        work.invalidate()
    for event in events:
        detail = {"sha256": row.sha256, "phase": row.phase, "reason": row.reason}
        record(work, f"rollout.{_ACTIONS[event]}", str(row.id), model=row.plan["model"], **detail)


def _due(work: Work) -> list[int]:
    """Those that may advance or have news. The rest are due at times, older ones less often."""
    margin = 2 * work.context.settings.tick_seconds + 1
    answered = select(AttemptRow.id).where(
        AttemptRow.rollout == RolloutRow.id, AttemptRow.updated_at > RolloutRow.counted_at - margin
    )
    newer = select(func.max(RolloutRow.id)).correlate(None).scalar_subquery() - RolloutRow.id
    query = select(RolloutRow.id).where(
        RolloutRow.count_after <= work.now,
        or_(
            RolloutRow.state.in_(["running", "awaiting_approval"]),
            RolloutRow.count_after == 0,
            RolloutRow.count_after < work.now - _IDLE_SECONDS * (1 + newer),
            answered.exists(),
        ),
    )
    return list(work.session.scalars(query.order_by(RolloutRow.id.desc())))


def _claim(context: Context, rollout_id: int) -> bool:
    """Spares other workers the same count. Correctness rests on the revision, not on this."""
    with context.writing() as work:
        claim = update(RolloutRow).where(
            RolloutRow.id == rollout_id, RolloutRow.count_after <= work.now
        )
        claim = claim.values(count_after=work.now + context.settings.lease_seconds)
        return work.session.scalar(claim.returning(RolloutRow.id)) is not None
