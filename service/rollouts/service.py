"""What operators do with rollouts. Starting one writes one row, however large the fleet."""

from sqlalchemy import or_, select, update
from sqlalchemy.orm import aliased

from blobtool.api.common import Page
from blobtool.api.devices import Attempt
from blobtool.api.rollouts import Progress, Rollout, RolloutPlan
from service.audit.service import record
from service.core.context import Context, Work
from service.core.errors import NotFound, ServiceError
from service.core.paging import Paging, page_of, shown_as, view
from service.devices.tables import PartitionRow
from service.rollouts import rules
from service.rollouts.tables import RolloutRow
from service.rollouts.watch import move, position_of, recount_if_quick
from service.updates import steps
from service.updates.tables import AttemptRow
from service.updates.views import attempts_page, shown_state
from service.versions.lookup import find_usable


def start_rollout(context: Context, actor: str, plan: RolloutPlan) -> Rollout:
    with context.writing(actor) as work:
        work.invalidate()
        sha256 = find_usable(work, plan.model, plan.version).sha256
        position, events = rules.start(plan)
        row = RolloutRow(sha256=sha256, plan=plan.model_dump(mode="json"), **vars(position))
        row.created_at, row.created_by = work.now, actor
        work.add(row)
        record(work, "rollout.started", str(row.id), model=plan.model, sha256=sha256)
        move(work, row, position, [event for event in events if event != "advance"])
    return _recounted(context, row)


def act_on_rollout(
    context: Context, actor: str, rollout_id: int, action: str, back_to: str | None = None
) -> Rollout:
    if action == "resume":  # What is forgiven should be what has happened up to now.
        recount_if_quick(context, rollout_id)
    with context.writing(actor) as work:
        work.lock()
        row = _find(work, rollout_id, for_update=True)
        plan, progress = RolloutPlan.model_validate(row.plan), Progress(**row.progress)
        was_paused = row.state == "paused"
        move(work, row, rules.command(position_of(row), action, plan, progress), [action])
        if back_to:
            row.back_to = find_usable(work, plan.model, back_to).sha256
        if row.back_to == row.sha256:
            raise ServiceError("that is the version being rolled back. Give an earlier one.")
        if action == "retry":
            _retry_troubled(work, row)
        if action == "retry" or (action == "resume" and was_paused):
            _restart_silence(work, row, plan)
    return _recounted(context, row)


def list_rollouts(work: Work, paging: Paging, state: str | None = None) -> Page[Rollout]:
    query = select(RolloutRow)
    if state:
        query = query.where(RolloutRow.state == state)
    return page_of(work, query, RolloutRow.id, paging, shown_as(Rollout))


def get_rollout(work: Work, rollout_id: int) -> Rollout:
    return view(Rollout, _find(work, rollout_id))


def list_attempts(
    work: Work, rollout_id: int, paging: Paging, state: str | None = None
) -> Page[Attempt]:
    query = select(AttemptRow).where(AttemptRow.rollout == _find(work, rollout_id).id)
    if state:
        query = query.where(shown_state(work.now) == state)
    return attempts_page(work, query, paging)


def _find(work: Work, rollout_id: int, *, for_update: bool = False) -> RolloutRow:
    row = work.session.get(RolloutRow, rollout_id, with_for_update=for_update or None)
    if row is None:
        raise NotFound(f"there is no rollout {rollout_id}. List the rollouts to see their ids.")
    return row


def _recounted(context: Context, row: RolloutRow) -> Rollout:
    """The change is committed, so a failure to count must not look like a failure to make it."""
    try:
        recount_if_quick(context, row.id)
        with context.reading() as work:
            return get_rollout(work, row.id)
    except ServiceError:
        return view(Rollout, row)


def _retry_troubled(work: Work, row: RolloutRow) -> None:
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
    work.session.execute(troubled.values(retry="delta", updated_at=work.now))


def _restart_silence(work: Work, row: RolloutRow, plan: RolloutPlan) -> None:
    waiting = update(AttemptRow).where(
        AttemptRow.rollout == row.id,
        AttemptRow.state.in_([*steps.OPEN, *steps.FAILED]),
        AttemptRow.counts,
    )
    work.session.execute(waiting.values(due_at=work.now + plan.halt.silence_seconds))
