"""The rollouts, and one of them as it runs."""

import re
from collections.abc import Sequence

from sqlalchemy import Row, func, select
from starlette.responses import Response

from blobtool.api.rollouts import RollBack, Rollout
from service.core.context import Transaction
from service.core.errors import Conflict, NotFound
from service.dashboard.choices import usable_versions
from service.dashboard.pictures.phases import stages_of
from service.dashboard.visit import Visit
from service.fleet import rollouts as service
from service.fleet.rules.attempts import FAILED
from service.fleet.tables import AttemptRow

_ACTIONS = "approve", "resume", "pause", "retry", "roll-back", "abort"
_CAUSES_SHOWN = 5


def show_all(visit: Visit) -> Response:
    with visit.reading() as tx:
        rollouts = service.list_rollouts(tx, visit.paging, visit.query("state"))
        can_start = bool(rollouts.items or usable_versions(tx))
    return visit.render("rollouts", rollouts=rollouts, can_start=can_start)


def show(visit: Visit) -> Response:
    with visit.reading() as tx:
        rollout = _find(tx, visit)
        attempts = service.list_attempts(tx, rollout.id, visit.paging, visit.query("state"))
        causes = _causes(tx, rollout)
        is_operator = visit.principal.may("operator")
        choices = usable_versions(tx, rollout.plan.model) if is_operator else {}
    return visit.render(
        "rollout",
        rollout=rollout,
        stages=stages_of(rollout),
        attempts=attempts,
        causes=causes,
        actions=_sensible_actions(rollout) if is_operator else [],
        earlier=[v for rows in choices.values() for v in rows if v.sha256 != rollout.sha256],
    )


def act(visit: Visit) -> Response:
    action, way = visit.typed("action"), RollBack(to=visit.typed("to") or None)
    with visit.reading() as tx:
        rollout = _find(tx, visit)
    if action not in _ACTIONS:
        raise Conflict("the form names no action. Reload the page.")
    # Stopping is always safe. Going on could forgive a halt, or approve a phase, that nobody saw.
    is_stale = visit.typed("seen") != f"{rollout.state} {rollout.phase}"
    if is_stale and action in ("approve", "resume", "retry"):
        raise Conflict("the rollout has moved on since you saw it. Look again before you decide.")
    back_to = way.to if action == "roll-back" else None
    service.act_on_rollout(visit.context, visit.principal.actor, rollout.id, action, back_to)
    return visit.redirect("rollouts", rollout.id, done=action)


def _find(tx: Transaction, visit: Visit) -> Rollout:
    if not re.fullmatch(r"[0-9]{1,9}", number := visit.path("id")):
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
