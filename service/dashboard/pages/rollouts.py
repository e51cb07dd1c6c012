"""The rollouts, and one of them as it runs."""

import re
from collections.abc import Sequence
from typing import get_args

from sqlalchemy import ColumnElement, Row, Select, func, select
from sqlalchemy.orm import aliased
from starlette.responses import Response

from blobtool.api.rollouts import RollBack, Rollout, RolloutState
from service.core.context import Transaction
from service.core.errors import Conflict, NotFound
from service.dashboard.forms import FormReader
from service.dashboard.listing import listing_of
from service.dashboard.page_request import PageRequest
from service.dashboard.pictures.rollout import charts_of, stages_of
from service.dashboard.versions import usable_builds, usable_versions
from service.fleet import rollouts as service
from service.fleet.clocks import moment
from service.fleet.queries import attempts_page, shown_state
from service.fleet.rules.attempts import FAILED, OPEN
from service.fleet.tables import AttemptRow, DeviceRow, PartitionRow, RolloutRow
from service.fleet.token_limits import rollouts_in_reach

_ACTIONS = "approve", "resume", "pause", "retry", "roll-back", "abort"
_CAUSES_SHOWN = 5


def show_all(request: PageRequest) -> Response:
    state, states = request.query("state"), get_args(RolloutState)
    with request.reading() as tx:
        page = service.list_rollouts(tx, request.paging, state)
        query = select(RolloutRow).where(rollouts_in_reach(tx))
        query = query.where(RolloutRow.state == state) if state else query
        rollouts = listing_of(tx, page, query, RolloutRow.id, request.paging)
        can_start = bool(rollouts.items or usable_builds(tx))
    return request.render("rollouts", rollouts=rollouts, states=states, can_start=can_start)


def show(request: PageRequest) -> Response:
    paging = request.paging
    with request.reading() as tx:
        rollout = find_rollout(tx, request.path("id"))
        query = _latest_attempts(tx, rollout, request.query("state"))
        attempts = listing_of(tx, attempts_page(tx, query, paging), query, AttemptRow.id, paging)
        causes, trend = _causes(tx, rollout), service.get_trend(tx, rollout.id)
        others = usable_versions(tx, rollout.plan.model).get(rollout.plan.model, [])
    return request.render(
        "rollout",
        rollout=rollout,
        stages=stages_of(rollout),
        charts=list(charts_of(rollout.plan.halt.metrics, trend)),
        attempts=attempts,
        causes=causes,
        actions=_sensible_actions(rollout),
        earlier=[version for version in others if version.sha256 not in rollout.builds],
    )


def act(request: PageRequest) -> Response:
    action = request.require_action(*_ACTIONS)
    way = FormReader(request.form).finish(RollBack, {"to": request.typed("to") or None})
    with request.reading() as tx:
        rollout = find_rollout(tx, request.path("id"))
    # Stopping is always safe. Going on could forgive a halt, or approve a phase, that nobody saw.
    is_stale = request.typed("seen") != f"{rollout.state} {rollout.phase}"
    if is_stale and action in ("approve", "resume", "retry"):
        raise Conflict("the rollout has moved on since you saw it. Look again before you decide.")
    back_to = way.to if action == "roll-back" else None
    service.act_on_rollout(request.context, request.principal.actor, rollout.id, action, back_to)
    return request.redirect("rollouts", rollout.id, done=action)


def find_rollout(tx: Transaction, number: str) -> Rollout:
    if not re.fullmatch(r"[0-9]{1,9}", number):
        raise NotFound("there is no such rollout. Check the address.")
    return service.get_rollout(tx, int(number))


def _sensible_actions(rollout: Rollout) -> list[str]:
    progress = rollout.progress
    pointless = {
        "retry": not (progress.failed or progress.reverted or progress.silent)
        if rollout.state != "rolled_back"
        else not (progress.on_version or progress.stranded),
        "roll-back": rollout.state == "rolled_back" and not progress.on_version,
    }
    return [a for a in _ACTIONS if a in rollout.actions and not pointless.get(a)]


def _latest_attempts(tx: Transaction, rollout: Rollout, state: str) -> Select[AttemptRow]:
    """One for each device, whose own page has the earlier ones. A filter is a count's list."""
    later = aliased(AttemptRow)
    followed = select(later.id).filter_by(partition_id=AttemptRow.partition_id, rollout=rollout.id)
    query = _attempts(rollout).where(~followed.where(later.id > AttemptRow.id).exists())
    if state == "went_back":
        return query.where(AttemptRow.cause == "rollback", AttemptRow.state == "confirmed")
    if state:
        is_going_back = state == "under_way" and rollout.state == "rolled_back"
        states = (*OPEN, "retrying") if state == "under_way" else (state,)
        query = query.where(*_counted(tx, states, "rollback" if is_going_back else "rollout"))
    return query


def _causes(tx: Transaction, rollout: Rollout) -> Sequence[Row[str, str | None, int]]:
    """What the devices that count as failed or reverted said, the commonest first."""
    keys = AttemptRow.state, AttemptRow.error
    query = _attempts(rollout).with_only_columns(*keys, func.count()).where(*_counted(tx, FAILED))
    query = query.group_by(*keys).order_by(func.count().desc(), *keys)
    return tx.session.execute(query.limit(_CAUSES_SHOWN)).all()


def _attempts(rollout: Rollout) -> Select[AttemptRow]:
    query = select(AttemptRow).join(PartitionRow, PartitionRow.id == AttemptRow.partition_id)
    return query.join(DeviceRow).where(AttemptRow.rollout == rollout.id, ~DeviceRow.revoked)


def _counted(
    tx: Transaction, states: Sequence[str], cause: str = "rollout"
) -> list[ColumnElement[bool]]:
    """As the rollout's progress counts them."""
    is_in_state = shown_state(moment(tx).uptime).in_(states)
    return [is_in_state, AttemptRow.cause == cause, AttemptRow.counts & ~AttemptRow.is_unable]
