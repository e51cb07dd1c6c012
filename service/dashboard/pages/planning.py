"""A new rollout. Only a plan whose dry run is on the screen can be started."""

import hashlib

from starlette.responses import Response

from blobtool.api.rollouts import DryRun, RolloutPlan
from service.core.errors import Conflict
from service.core.paging import Paging
from service.dashboard.choices import usable_versions
from service.dashboard.plan_form import DEFAULTS, phase_rows, plan_from
from service.dashboard.visit import Visit
from service.fleet.dry_run import dry_run
from service.fleet.rollouts import list_rollouts, start_rollout


def show(visit: Visit) -> Response:
    return _page(visit)


def submit(visit: Visit) -> Response:
    plan, actor = plan_from(visit.form), visit.principal.actor
    seal = _seal(visit, plan)
    if visit.typed("action") != "start":
        return _page(visit, plan, dry_run(visit.context, actor, plan), seal)
    if visit.typed("seal") != seal:
        raise Conflict(
            "the plan has changed since its dry run, or a rollout has been started since. "
            "Do the dry run again."
        )
    return visit.redirect("rollouts", start_rollout(visit.context, actor, plan).id, done="start")


def _seal(visit: Visit, plan: RolloutPlan) -> str:
    """It covers the newest rollout too, so a form that is sent again starts nothing more."""
    with visit.reading() as tx:
        newest = [rollout.id for rollout in list_rollouts(tx, Paging(1)).items]
    return hashlib.sha256(f"{newest}{plan.model_dump_json()}".encode()).hexdigest()


def _page(
    visit: Visit, plan: RolloutPlan | None = None, result: DryRun | None = None, seal: str = ""
) -> Response:
    visit.form = visit.form or DEFAULTS | {"version": visit.query("version")}
    with visit.reading() as tx:
        chosen = visit.typed("version").partition("/")[2]
        choices = usable_versions(tx, also=chosen if chosen.isalnum() else None)
    rows = phase_rows(visit.form)
    return visit.render("plan", choices=choices, rows=rows, plan=plan, result=result, seal=seal)
