"""A new rollout. Only a plan whose dry run is on the screen can be started.

The plan is in the page's address, so Back, a reload and a new sign-in all keep it.
"""

import hashlib
from collections import Counter
from functools import partial

from sqlalchemy import func, select
from starlette.responses import Response

from blobtool.api.rollouts import RolloutPlan
from service.core.context import Transaction
from service.core.errors import Conflict, ServiceError
from service.core.paging import Paging
from service.dashboard.forms import blaming
from service.dashboard.page_request import PageRequest
from service.dashboard.plan_form import DEFAULTS, ORDERS, phase_rows, plan_from
from service.dashboard.sessions import is_own_site
from service.dashboard.versions import usable_versions
from service.fleet.abilities import load_firmware
from service.fleet.dry_run import dry_run
from service.fleet.plans import builds_of_plan, unknown_tags
from service.fleet.rollouts import list_rollouts, start_rollout
from service.fleet.rules.windows import next_opening
from service.fleet.tables import DeviceRow
from service.fleet.token_limits import confined, devices_in_reach


def show(request: PageRequest) -> Response:
    """A dry run has patches made, so a link from another site only fills the form in."""
    request.form, answer = _fields(request), None
    if "dry_run" in request.form and is_own_site(
        request.http.headers, request.context.settings.public_url
    ):
        try:
            answer = _dry_run(request)
        except ServiceError as error:
            request.refuse(error)
    order = request.typed("order") if request.typed("order") in ORDERS else ""
    with request.reading() as tx:
        choices = usable_versions(tx, chosen=request.typed("version"))
        keys = _trusted_keys(tx) if order == "retire-key" else {}
    rows = phase_rows(request.form)
    return request.render("plan", order=order, choices=choices, keys=keys, rows=rows, answer=answer)


def start(request: PageRequest) -> Response:
    plan = _plan(request)
    if request.typed("seal") != _seal(request, plan):
        raise Conflict(
            "the rollouts or the version have changed since. Check this new dry run first."
        )
    rollout = start_rollout(request.context, request.principal.actor, plan)
    return request.redirect("rollouts", rollout.id, done="start")


def _fields(request: PageRequest) -> dict[str, str]:
    return DEFAULTS | dict(request.http.query_params)


def _plan(request: PageRequest) -> RolloutPlan:
    with request.reading() as tx:
        return plan_from(_fields(request), partial(unknown_tags, tx))


def _dry_run(request: PageRequest) -> dict[str, object]:
    plan = _plan(request)
    with blaming("version"):
        seal = _seal(request, plan)
    with blaming("products"):
        plan = confined(plan, request.principal.reach)
    with blaming("version" if plan.action == "install" else "name"):
        result = dry_run(request.context, request.principal.actor, plan)
    opens = next_opening(plan.windows, request.context.clock())
    return {"plan": plan, "result": result, "seal": seal, "opens": opens}


def _seal(request: PageRequest, plan: RolloutPlan) -> str:
    """It covers the newest rollout too, so a form that is sent again starts nothing more."""
    with request.reading() as tx:
        newest = [rollout.id for rollout in list_rollouts(tx, Paging(1)).items]
        builds = builds_of_plan(tx, plan)
    return hashlib.sha256(f"{newest}{builds}{plan.model_dump_json()}".encode()).hexdigest()


def _trusted_keys(tx: Transaction) -> Counter[str]:
    """How many devices trust each."""
    query = select(DeviceRow.firmware_id, func.count()).group_by(DeviceRow.firmware_id)
    trusting: Counter[str] = Counter()
    for firmware, devices in tx.session.execute(
        query.where(~DeviceRow.revoked, devices_in_reach(tx))
    ):
        keys = load_firmware(tx, firmware).key_ids if firmware else ()
        trusting.update(dict.fromkeys(keys, devices))
    return trusting
