"""The rollouts, and one of them as it runs."""

import re
from collections.abc import Sequence

from sqlalchemy import Row, func, select
from starlette.responses import Response

from blobtool.api.rollouts import RollBack, Rollout
from service.core.context import Transaction
from service.core.errors import Conflict, NotFound
from service.dashboard.choices import usable_versions
from service.dashboard.page_request import PageRequest
from service.dashboard.pictures.phases import stages_of
from service.fleet import rollouts as service
from service.fleet.rules.attempts import FAILED
from service.fleet.tables import AttemptRow

_ACTIONS = "approve", "resume", "pause", "retry", "roll-back", "abort"
_CAUSES_SHOWN = 5


def show_all(request: PageRequest) -> Response:
    with request.reading() as tx:
        rollouts = service.list_rollouts(tx, request.paging, request.query("state"))
        can_start = bool(rollouts.items or usable_versions(tx))
    return request.render("rollouts", rollouts=rollouts, can_start=can_start)


def show(request: PageRequest) -> Response:
    with request.reading() as tx:
        rollout = _find(tx, request)
        attempts = service.list_attempts(tx, rollout.id, request.paging, request.query("state"))
        causes = _causes(tx, rollout)
        is_operator = request.principal.may("operator")
        choices = usable_versions(tx, rollout.plan.model) if is_operator else {}
    return request.render(
        "rollout",
        rollout=rollout,
        stages=stages_of(rollout),
        attempts=attempts,
        causes=causes,
        actions=_sensible_actions(rollout) if is_operator else [],
        earlier=[v for rows in choices.values() for v in rows if v.sha256 != rollout.sha256],
    )


def act(request: PageRequest) -> Response:
    action, way = request.typed("action"), RollBack(to=request.typed("to") or None)
    with request.reading() as tx:
        rollout = _find(tx, request)
    if action not in _ACTIONS:
        raise Conflict("the form names no action. Reload the page.")
    # Stopping is always safe. Going on could forgive a halt, or approve a phase, that nobody saw.
    is_stale = request.typed("seen") != f"{rollout.state} {rollout.phase}"
    if is_stale and action in ("approve", "resume", "retry"):
        raise Conflict("the rollout has moved on since you saw it. Look again before you decide.")
    back_to = way.to if action == "roll-back" else None
    service.act_on_rollout(request.context, request.principal.actor, rollout.id, action, back_to)
    return request.redirect("rollouts", rollout.id, done=action)


def _find(tx: Transaction, request: PageRequest) -> Rollout:
    if not re.fullmatch(r"[0-9]{1,9}", number := request.path("id")):
        raise NotFound("there is no such rollout. Check the address.")
    return service.get_rollout(tx, int(number))


def _sensible_actions(rollout: Rollout) -> list[str]:
    progress = rollout.progress
    pointless = {
        "retry": not (progress.failed or progress.reverted or progress.silent)
        if rollout.state != "rolled_back"
        else not progress.on_version,
        "roll-back": rollout.state == "rolled_back" and not progress.on_version,
    }
    return [a for a in _ACTIONS if a in rollout.actions and not pointless.get(a)]


def _causes(tx: Transaction, rollout: Rollout) -> Sequence[Row[str | None, int]]:
    """What the troubled devices said, the commonest first."""
    query = select(AttemptRow.error, func.count()).where(
        AttemptRow.rollout == rollout.id, AttemptRow.state.in_(FAILED), AttemptRow.counts
    )
    query = query.group_by(AttemptRow.error).order_by(func.count().desc(), AttemptRow.error)
    return tx.session.execute(query.limit(_CAUSES_SHOWN)).all()
