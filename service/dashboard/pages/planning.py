"""A new rollout. Only a plan whose dry run is on the screen can be started."""

import hashlib

from starlette.responses import Response

from blobtool.api.rollouts import DryRun, RolloutPlan
from service.core.errors import Conflict
from service.core.paging import Paging
from service.dashboard.choices import usable_versions
from service.dashboard.page_request import PageRequest
from service.dashboard.plan_form import DEFAULTS, phase_rows, plan_from
from service.fleet.dry_run import dry_run
from service.fleet.rollouts import list_rollouts, start_rollout


def show(request: PageRequest) -> Response:
    return _page(request)


def submit(request: PageRequest) -> Response:
    plan, actor = plan_from(request.form), request.principal.actor
    seal = _seal(request, plan)
    if request.typed("action") != "start":
        return _page(request, plan, dry_run(request.context, actor, plan), seal)
    if request.typed("seal") != seal:
        raise Conflict(
            "the plan has changed since its dry run, or a rollout has been started since. "
            "Do the dry run again."
        )
    return request.redirect(
        "rollouts", start_rollout(request.context, actor, plan).id, done="start"
    )


def _seal(request: PageRequest, plan: RolloutPlan) -> str:
    """It covers the newest rollout too, so a form that is sent again starts nothing more."""
    with request.reading() as tx:
        newest = [rollout.id for rollout in list_rollouts(tx, Paging(1)).items]
    return hashlib.sha256(f"{newest}{plan.model_dump_json()}".encode()).hexdigest()


def _page(
    request: PageRequest,
    plan: RolloutPlan | None = None,
    result: DryRun | None = None,
    seal: str = "",
) -> Response:
    request.form = request.form or DEFAULTS | {"version": request.query("version")}
    with request.reading() as tx:
        chosen = request.typed("version").partition("/")[2]
        choices = usable_versions(tx, also=chosen if chosen.isalnum() else None)
    rows = phase_rows(request.form)
    return request.render("plan", choices=choices, rows=rows, plan=plan, result=result, seal=seal)
