"""What operators do with rollouts. Starting one writes one row, however large the fleet."""

from sqlalchemy import or_, select, update
from sqlalchemy.orm import aliased

from blobtool.api.common import Page
from blobtool.api.devices import Attempt
from blobtool.api.rollouts import Progress, Rollout, RolloutPlan
from service.audit.events import record
from service.core.context import Context, Transaction
from service.core.errors import NotFound, ServiceError
from service.core.paging import Paging, page_of, shown_as, view
from service.fleet import rules, steps
from service.fleet.attempt_views import attempts_page, shown_state
from service.fleet.tables import AttemptRow, PartitionRow, RolloutRow
from service.fleet.watch import move, position_of, recount_if_quick
from service.registry.lookup import find_usable


def start_rollout(context: Context, actor: str, plan: RolloutPlan) -> Rollout:
    with context.writing(actor) as tx:
        tx.invalidate()
        sha256 = find_usable(tx, plan.model, plan.version).sha256
        position, events = rules.start(plan)
        row = RolloutRow(sha256=sha256, plan=plan.model_dump(mode="json"), **vars(position))
        row.created_at, row.created_by = tx.now, actor
        tx.add(row)
        record(tx, "rollout.started", str(row.id), model=plan.model, sha256=sha256)
        move(tx, row, position, [event for event in events if event != "advance"])
    return _recounted(context, row)


def act_on_rollout(
    context: Context, actor: str, rollout_id: int, action: str, back_to: str | None = None
) -> Rollout:
    if action == "resume":  # What is forgiven should be what has happened up to now.
        recount_if_quick(context, rollout_id)
    with context.writing(actor) as tx:
        tx.lock()
        row = _find(tx, rollout_id, for_update=True)
        plan, progress = RolloutPlan.model_validate(row.plan), Progress(**row.progress)
        was_paused = row.state == "paused"
        move(tx, row, rules.command(position_of(row), action, plan, progress), [action])
        if back_to:
            row.back_to = find_usable(tx, plan.model, back_to).sha256
        if row.back_to == row.sha256:
            raise ServiceError("that is the version being rolled back. Give an earlier one.")
        if action == "retry":
            _retry_troubled(tx, row)
        if action == "retry" or (action == "resume" and was_paused):
            _restart_silence(tx, row, plan)
    return _recounted(context, row)


def list_rollouts(tx: Transaction, paging: Paging, state: str | None = None) -> Page[Rollout]:
    query = select(RolloutRow)
    if state:
        query = query.where(RolloutRow.state == state)
    return page_of(tx, query, RolloutRow.id, paging, shown_as(Rollout))


def get_rollout(tx: Transaction, rollout_id: int) -> Rollout:
    return view(Rollout, _find(tx, rollout_id))


def list_attempts(
    tx: Transaction, rollout_id: int, paging: Paging, state: str | None = None
) -> Page[Attempt]:
    query = select(AttemptRow).where(AttemptRow.rollout == _find(tx, rollout_id).id)
    if state:
        query = query.where(shown_state(tx.now) == state)
    return attempts_page(tx, query, paging)


def _find(tx: Transaction, rollout_id: int, *, for_update: bool = False) -> RolloutRow:
    row = tx.session.get(RolloutRow, rollout_id, with_for_update=for_update or None)
    if row is None:
        raise NotFound(f"there is no rollout {rollout_id}. List the rollouts to see their ids.")
    return row


def _recounted(context: Context, row: RolloutRow) -> Rollout:
    """The change is committed, so a failure to count must not look like a failure to make it."""
    try:
        recount_if_quick(context, row.id)
        with context.reading() as tx:
            return get_rollout(tx, row.id)
    except ServiceError:
        return view(Rollout, row)


def _retry_troubled(tx: Transaction, row: RolloutRow) -> None:
    """Give another offer to each device that failed or reverted, unless it has moved on."""
    later = aliased(AttemptRow)
    moved_on = select(later.id).where(
        later.partition_id == AttemptRow.partition_id,
        later.id > AttemptRow.id,
        or_(later.cause == "pin", later.rollout.is_not(None)),
    )
    pinned = select(PartitionRow.id).where(
        PartitionRow.id == AttemptRow.partition_id, PartitionRow.pinned.is_not(None)
    )
    troubled = update(AttemptRow).where(
        AttemptRow.rollout == row.id,
        AttemptRow.cause == ("rollback" if row.state == "rolled_back" else "rollout"),
        AttemptRow.state.in_(steps.FAILED),
        AttemptRow.counts,
        AttemptRow.retry.is_(None),
        ~moved_on.exists(),
        ~pinned.exists(),
    )
    tx.session.execute(troubled.values(retry="delta", updated_at=tx.now))


def _restart_silence(tx: Transaction, row: RolloutRow, plan: RolloutPlan) -> None:
    waiting = update(AttemptRow).where(
        AttemptRow.rollout == row.id,
        AttemptRow.state.in_([*steps.OPEN, *steps.FAILED]),
        AttemptRow.counts,
    )
    tx.session.execute(waiting.values(due_at=tx.now + plan.halt.silence_seconds))
