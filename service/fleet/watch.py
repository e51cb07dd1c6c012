"""Counting rollouts and letting the rules move them. Any number of processes may do it at once."""

import time
from dataclasses import asdict, fields

from sqlalchemy import bindparam, func, or_, select, update

from blobtool.api.rollouts import MetricSummary
from service.audit.events import record
from service.core.context import Context, Transaction
from service.fleet.census import Census, evidence_in, examples, reasons, take_census
from service.fleet.clocks import UPTIME, moment
from service.fleet.context import FleetContext
from service.fleet.packages import request_patches
from service.fleet.rules import phases
from service.fleet.rules.attempts import FAILED, RETRY, Moment
from service.fleet.rules.phases import Evidence, RolloutPosition
from service.fleet.tables import AttemptRow, DeviceRow, RolloutRow

SMALL_FLEET = 20_000
_IDLE_SECONDS = 60
_REST_PER_COUNT = 4
"""After a count, a rollout rests this many times as long as the count took."""
_TREND_POINTS = 240
_WAY_BACK = {"on_version", "pinned_to_version", "rolled_back", "returning", "stranded"}
"""The figures that still change after a roll-back. The others stay as its first count had them."""
_ACTIONS = {
    "advance": "advanced",
    "ask": "awaiting_approval",
    "finish": "completed",
    "halt": "halted",
    "reopen": "reopened",
    "yield": "overtaken",
    "wake": "woke",
    "pause": "paused",
    "resume": "resumed",
    "approve": "approved",
    "retry": "retried",
    "abort": "aborted",
    "roll-back": "rolled_back",
}

_UPTIME = UPTIME.scalar_subquery()
_ANSWERED = select(AttemptRow.id).where(
    AttemptRow.rollout == RolloutRow.id,
    AttemptRow.changed_at > RolloutRow.counted_uptime - bindparam("margin"),
)
_NEWER = select(func.max(RolloutRow.id)).correlate(None).scalar_subquery() - RolloutRow.id
# Those that may advance or have news. The rest are due at times, older ones less often.
_DUE = (
    select(RolloutRow.id)
    .where(RolloutRow.count_after <= _UPTIME)
    .where(
        or_(
            RolloutRow.state.in_(["running", "awaiting_approval"]),
            RolloutRow.needs_count,
            RolloutRow.counted_uptime < _UPTIME - _IDLE_SECONDS * (1 + _NEWER),
            _ANSWERED.exists(),
        )
    )
    .order_by(RolloutRow.id.desc())
)
_CLAIM = (
    update(RolloutRow)
    .where(RolloutRow.id == bindparam("rollout"), RolloutRow.count_after <= _UPTIME)
    .values(count_after=_UPTIME + bindparam("lease"))
)


def watch_rollouts(context: FleetContext) -> None:
    with context.reading() as tx:
        due = tx.session.scalars(_DUE, {"margin": 2 * context.settings.tick_seconds + 1}).all()
    for rollout_id in due:
        # The claim spares other workers the same count. Correctness rests on the revision.
        with context.writing() as tx:
            values = {"rollout": rollout_id, "lease": context.settings.lease_seconds}
            is_claimed = tx.session.connection().execute(_CLAIM, values).rowcount
        if is_claimed:
            recount(context, rollout_id)


def is_quick_to_count(context: Context) -> bool:
    """A small fleet's operator can see the effect of a command in its answer."""
    with context.reading() as tx:
        return (tx.session.scalar(select(func.max(DeviceRow.id))) or 0) <= SMALL_FLEET


def recount(context: FleetContext, rollout_id: int) -> None:
    """Count without any lock, then decide, unless another decision was made in the meantime."""
    started = time.perf_counter()
    with context.reading() as tx:
        seen, now = tx.session.get(RolloutRow, rollout_id), moment(tx)
        lookups = tx.context.catalogs.lookups(tx, now.uptime)
        if seen is None or (rollout := lookups.catalog.rollouts.get(rollout_id)) is None:
            return
        census = take_census(tx, lookups, rollout, now.uptime)
        evidence = evidence_in(tx, census, seen.builds)
    rest = _REST_PER_COUNT * (time.perf_counter() - started)
    due = census.tally.waiting if rollout.is_live else census.tally.returning
    if lacking := [route for _, route in due if route.patch and route.patch.id is None]:
        with context.writing() as tx:
            request_patches(tx, lacking)
    with context.writing() as tx:
        tx.lock()
        row = tx.session.get_one(RolloutRow, rollout_id, with_for_update=True)
        if row.revision == seen.revision:
            row.counted_at, row.counted_uptime, row.needs_count = now.wall, now.uptime, False
            row.count_after = now.uptime + rest if rest > context.settings.tick_seconds else 0
            row.revision += 1
            if row.findings.get("is_final"):
                _keep_way_back(row, census, evidence)
            else:
                _keep_findings(row, census, evidence, now)
                _decide(tx, row, census, evidence, now, seen.seats_taken)
    lookups.catalog.full_until.clear()


def _keep_way_back(row: RolloutRow, census: Census, evidence: Evidence) -> None:
    row.progress = row.progress | evidence.progress.model_dump(include=_WAY_BACK)
    stranded = [reason.model_dump() for reason in reasons(census.tally.stranded)]
    row.findings = row.findings | {"stranded": stranded}


def _keep_findings(row: RolloutRow, census: Census, evidence: Evidence, now: Moment) -> None:
    tally = census.tally
    awaited = [group for group in tally.present if group.standing not in ("confirmed", *FAILED)]
    row.findings = {
        "overtaken_by": list(evidence.overtaken_by),
        "incompatible": [reason.model_dump() for reason in reasons(tally.incompatible)],
        "stranded": [reason.model_dump() for reason in reasons(tally.stranded)],
        "awaited": examples(awaited or [group for group, _ in tally.waiting]),
        "is_final": census.rollout.is_rolled_back,
    }
    guarded = {guard.name for guard in census.rollout.plan.halt.metrics}
    _extend_trend(row, [m for m in evidence.progress.metrics if m.name in guarded], now)


def _extend_trend(row: RolloutRow, metrics: list[MetricSummary], now: Moment) -> None:
    point = [metric.model_dump() for metric in metrics]
    if point and (not row.trend or row.trend[-1]["metrics"] != point):
        earlier = row.trend if len(row.trend) < _TREND_POINTS else row.trend[::2]
        row.trend = [*earlier, {"at": now.wall, "metrics": point}]


def _decide(
    tx: Transaction, row: RolloutRow, census: Census, evidence: Evidence, now: Moment, taken: int
) -> None:
    """`taken` is from before the count, so that an offer made during it is not missed."""
    plan, progress = census.rollout.plan, evidence.progress
    if row.scope != census.rollout.scope:
        row.scope = census.rollout.scope
        tx.invalidate_rollouts()
    position, events = phases.judge(position_of(row), plan, evidence, now)
    move(tx, row, position, events)
    progress.reached = phases.room(plan, row.phase, progress.eligible)
    row.progress = progress.model_dump()
    if position.lacks_readings or position.soak_until:
        row.findings = row.findings | {"awaited": []}
    row.seats = taken + phases.free_seats(position, plan, evidence)


def position_of(row: RolloutRow) -> RolloutPosition:
    return RolloutPosition(
        **{field.name: getattr(row, field.name) for field in fields(RolloutPosition)}
    )


def move(
    tx: Transaction, row: RolloutRow, position: RolloutPosition, events: list[str], **detail: object
) -> None:
    """Store a locked rollout's new position, and announce the events that led to it."""
    if position.state in phases.ENDED and row.state not in phases.ENDED:
        _give_up_retries(tx, row)
    for name, value in asdict(position).items():
        setattr(row, name, value)
    if events:
        row.revision += 1
        row.count_after, row.needs_count = 0, True
        generation = tx.invalidate_rollouts()
        if "roll-back" in events:
            row.rolled_back_at = generation
    detail |= {"model": row.plan["model"], "sha256": row.sha256, "phase": row.phase}
    for event in events:
        record(tx, f"rollout.{_ACTIONS[event]}", str(row.id), reason=row.reason, **detail)


def _give_up_retries(tx: Transaction, row: RolloutRow) -> None:
    """A rollout that has ended makes no more offers, so a failure that awaited a retry stands."""
    owed = update(AttemptRow).filter_by(rollout=row.id, cause="rollout", retry=RETRY, counts=True)
    tx.session.execute(owed.values(retry=None))
