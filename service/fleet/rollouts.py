"""What operators do with rollouts. Starting one writes one row, however large the fleet."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict

from sqlalchemy import or_, select, update
from sqlalchemy.orm import aliased

from blobtool.api.common import Page
from blobtool.api.devices import Attempt
from blobtool.api.rollouts import Progress, Rollout, RolloutPlan, TrendPoint
from service.audit.events import record
from service.core.context import Transaction
from service.core.errors import NotFound, ServiceError
from service.core.paging import Paging, page_of, view
from service.core.reach import Actor
from service.fleet.clocks import moment
from service.fleet.context import FleetContext
from service.fleet.plans import builds_of_plan, unknown_tags
from service.fleet.queries import attempts_page, shown_state
from service.fleet.rules import phases
from service.fleet.rules.attempts import FAILED, OPEN, RETRY
from service.fleet.rules.windows import next_opening
from service.fleet.tables import AttemptRow, PartitionRow, RolloutRow
from service.fleet.token_limits import confined, rollouts_in_reach
from service.fleet.versions import builds_to_ship, find_to_ship
from service.fleet.watch import is_quick_to_count, move, position_of, recount
from service.registry.signing_queue import signing_trouble
from service.registry.tables import VersionRow

_NEIGHBOURS = 5


def start_rollout(context: FleetContext, actor: Actor, plan: RolloutPlan) -> Rollout:
    with context.reading(actor) as tx:
        plan = confined(plan, tx.reach)
        unknown = [] if plan.allow_unknown_tags else unknown_tags(tx, plan.target.exclude_tags)
    if unknown:
        raise ServiceError(
            f"no device has the tag {unknown[0]}, so excluding it would protect none. Check its "
            "spelling, or allow unknown tags."
        )
    with context.writing(actor) as tx:
        tx.invalidate_rollouts()
        sha256, builds = builds_of_plan(tx, plan)
        position, events = phases.start(plan)
        row = RolloutRow(sha256=sha256, builds=builds, **asdict(position))
        row.plan = plan.model_dump(mode="json")
        row.created_at, row.created_by = tx.now, tx.actor.name
        tx.add(row)
        detail = {"model": plan.model, "sha256": sha256, "force": plan.force}
        record(tx, "rollout.started", str(row.id), **detail)
        move(tx, row, position, [event for event in events if event != "advance"])
        neighbours = _disturb_neighbours(tx, row)
    return _recounted(context, row, neighbours)


def act_on_rollout(
    context: FleetContext, actor: Actor, rollout_id: int, action: str, back_to: str | None = None
) -> Rollout:
    with context.reading() as tx:
        forgives = action == "resume" and _find(tx, rollout_id).state == "halted"
    if forgives and is_quick_to_count(context):
        recount(context, rollout_id)  # What is forgiven should be what has happened up to now.
    with context.writing(actor) as tx:
        tx.lock()
        row = _find(tx, rollout_id, for_update=True)
        if action == "approve":
            tx.reach.require_no_approval("approve a rollout")
        if back_to:
            tx.reach.require_no_approval("name a version to go back to")
        carry_out(tx, row, action, back_to)
        neighbours = _disturb_neighbours(tx, row)
    return _recounted(context, row, neighbours)


def carry_out(tx: Transaction, row: RolloutRow, action: str, back_to: str | None = None) -> None:
    """The caller holds the rollout's lock."""
    plan, was_paused = RolloutPlan.model_validate(row.plan), row.state == "paused"
    position = phases.command(position_of(row), action, plan, Progress(**row.progress))
    detail: dict[str, object] = {}
    if action == "roll-back":
        # Until it is counted again, nobody knows which devices have no way back.
        row.back_to, row.counted_at = _way_back(tx, row, plan, back_to), None
        detail["to"] = row.back_to and row.back_to.split()[0]
    move(tx, row, position, [action], **detail)
    row.is_held = row.is_held and position.state == "paused"
    if action == "retry":
        _retry_troubled(tx, row)
    if action == "retry" or (action == "resume" and was_paused):
        _restart_silence(tx, row)


def list_rollouts(tx: Transaction, paging: Paging, state: str | None = None) -> Page[Rollout]:
    def show(rows: Sequence[RolloutRow]) -> list[Rollout]:
        return [_shown(row, tx.now, trouble, _label_of(tx, row)) for row in rows]

    trouble = signing_trouble(tx)
    query = select(RolloutRow).where(rollouts_in_reach(tx))
    if state:
        query = query.where(RolloutRow.state == state)
    return page_of(tx, query, RolloutRow.id, paging, show)


def get_rollout(tx: Transaction, rollout_id: int) -> Rollout:
    row = _find(tx, rollout_id)
    return _shown(row, tx.now, signing_trouble(tx), _label_of(tx, row))


def get_trend(tx: Transaction, rollout_id: int) -> list[TrendPoint]:
    return [TrendPoint.model_validate(point) for point in _find(tx, rollout_id).trend]


def list_attempts(
    tx: Transaction, rollout_id: int, paging: Paging, state: str | None = None
) -> Page[Attempt]:
    query = select(AttemptRow).where(AttemptRow.rollout == _find(tx, rollout_id).id)
    if state:
        query = query.where(shown_state(moment(tx).uptime) == state)
    return attempts_page(tx, query, paging)


def _label_of(tx: Transaction, row: RolloutRow) -> str | None:
    query = select(VersionRow.label).filter_by(model=row.plan["model"], sha256=row.sha256)
    return tx.session.scalar(query)


def _shown(row: RolloutRow, wall: float, trouble: str = "", label: str | None = None) -> Rollout:
    plan = RolloutPlan.model_validate(row.plan)
    empty: dict[str, object] = dict.fromkeys(["overtaken_by", "incompatible", "stranded"], ())
    return view(
        Rollout,
        row,
        plan=plan,
        label=label,
        reason=trouble if trouble and row.state in ("running", "rolled_back") else row.reason,
        back_to=row.back_to and row.back_to.split()[0],
        actions=phases.possible_commands(position_of(row), plan),
        window_opens=next_opening(plan.windows, wall),
        **(empty | {"awaited": ()} | row.findings),
    )


def _find(tx: Transaction, rollout_id: int, *, for_update: bool = False) -> RolloutRow:
    query = select(RolloutRow).where(RolloutRow.id == rollout_id, rollouts_in_reach(tx))
    row = tx.session.scalar(query.with_for_update() if for_update else query)
    if row is None:
        raise NotFound(f"there is no rollout {rollout_id}. List the rollouts to see their ids.")
    return row


def _way_back(tx: Transaction, row: RolloutRow, plan: RolloutPlan, ref: str | None) -> str | None:
    if not ref:
        return None
    builds = builds_to_ship(tx, find_to_ship(tx, plan.model, ref))
    if builds.keys() & row.builds.keys():
        raise ServiceError("that is the version being rolled back. Give an earlier one.")
    return " ".join(builds)


def _disturb_neighbours(tx: Transaction, row: RolloutRow) -> list[int]:
    """A command may overtake other rollouts, or hand devices back to them."""
    others = select(RolloutRow.id).where(RolloutRow.id != row.id, RolloutRow.state != "aborted")
    order = RolloutRow.state.in_(phases.UNFINISHED).desc(), RolloutRow.id.desc()
    ids = list(tx.session.scalars(others.order_by(*order).limit(_NEIGHBOURS)))
    tx.session.execute(update(RolloutRow).where(RolloutRow.id.in_(ids)).values(needs_count=True))
    return ids


def _recounted(context: FleetContext, row: RolloutRow, neighbours: list[int]) -> Rollout:
    """The change is committed, so a failure to count must not look like a failure to make it."""
    with suppress(ServiceError):
        for rollout_id in (row.id, *neighbours) if is_quick_to_count(context) else ():
            recount(context, rollout_id)
        with context.reading() as tx:
            return get_rollout(tx, row.id)
    return _shown(row, context.clock())


def _retry_troubled(tx: Transaction, row: RolloutRow) -> None:
    """Owe another offer to each device that failed or reverted, unless it has moved on."""
    later = aliased(AttemptRow)
    moved_on = select(later.id).where(
        later.partition_id == AttemptRow.partition_id,
        later.id > AttemptRow.id,
        later.state == "confirmed",
        or_(later.cause == "pin", later.rollout > row.id),
    )
    pinned = select(PartitionRow.id).where(
        PartitionRow.id == AttemptRow.partition_id, PartitionRow.pinned.is_not(None)
    )
    troubled = update(AttemptRow).where(
        AttemptRow.rollout == row.id,
        AttemptRow.cause == ("rollback" if row.state == "rolled_back" else "rollout"),
        AttemptRow.state.in_(FAILED),
        AttemptRow.counts,
        AttemptRow.retry.is_(None),
        ~moved_on.exists(),
        ~pinned.exists(),
    )
    tx.session.execute(troubled.values(retry=RETRY, is_unable=False, updated_at=tx.now))


def _restart_silence(tx: Transaction, row: RolloutRow) -> None:
    waiting = update(AttemptRow).where(
        AttemptRow.rollout == row.id, AttemptRow.state.in_([*OPEN, *FAILED]), AttemptRow.counts
    )
    tx.session.execute(waiting.values(due_at=moment(tx).uptime + AttemptRow.patience))
