"""The fleet at a glance, and its devices."""

from typing import get_args

from sqlalchemy import ColumnElement, func, select
from starlette.responses import Response

from blobtool.api.devices import Health
from service.core.context import Transaction
from service.core.errors import ServiceError
from service.core.paging import Paging
from service.dashboard.health import health_of
from service.dashboard.listing import listing_of
from service.dashboard.page_request import PageRequest
from service.dashboard.pages.rollouts import find_rollout
from service.fleet.context import FleetTransaction
from service.fleet.holds import resume_fleet
from service.fleet.queries import DeviceFilter, devices_page, fleet_summary, matching
from service.fleet.rollouts import list_rollouts
from service.fleet.rules.phases import UNFINISHED
from service.fleet.standings import STANDINGS, stands_in
from service.fleet.tables import DeviceRow
from service.registry.versions import list_models

_ROLLOUTS_SHOWN = 4
_BY_URGENCY = sorted(UNFINISHED, key=["halted", "awaiting_approval", "running", "paused"].index)


def show(request: PageRequest) -> Response:
    """Searching and paging ask for the list alone, and so do not wait for the fleet's count."""
    is_list_only = request.http.headers.get("x-part") == "devices"
    with request.reading() as tx:
        wanted = _wanted(tx, request)
        # Revoked devices are in no count, so they are in no list but their own.
        are_shown = request.query("health") == "revoked"
        query = select(DeviceRow).where(DeviceRow.revoked == are_shown, wanted)
        page = devices_page(tx, query, request.paging)
        devices = listing_of(tx, page, query, DeviceRow.name, request.paging)
        revoked = 0 if are_shown else _count(tx, DeviceRow.revoked & wanted)
        overview = {} if is_list_only else _overview(tx)
    since = tx.now - request.context.settings.silent_seconds
    rows = [(device, health_of(device, since)) for device in devices.items]
    template = "fleet_devices" if is_list_only else "fleet"
    return request.render(template, devices=devices, rows=rows, revoked=revoked, **overview)


def resume(request: PageRequest) -> Response:
    request.require_action("resume-fleet")
    with request.writing() as tx:
        resume_fleet(tx)
    return request.redirect("fleet", done="resume")


def _wanted(tx: FleetTransaction, request: PageRequest) -> ColumnElement[bool]:
    tag, active, health, pinned = map(request.query, ("tag", "active", "health", "pinned"))
    if health not in ("", *get_args(Health)):
        raise ServiceError("the list has no such filter. Choose one on the fleet's page.")
    found = matching(tx, DeviceFilter(request.search, [tag] * bool(tag), active, health, pinned))
    for standing in filter(request.query, STANDINGS):
        rollout = find_rollout(tx, request.query(standing))
        found &= stands_in(tx, rollout.id, standing)
    return found


def _count(tx: Transaction, condition: ColumnElement[bool]) -> int:
    return tx.session.scalars(select(func.count(DeviceRow.id)).where(condition)).one()


def _overview(tx: FleetTransaction) -> dict[str, object]:
    few = Paging(_ROLLOUTS_SHOWN)
    rollouts = [item for state in _BY_URGENCY for item in list_rollouts(tx, few, state).items]
    return {
        "fleet": fleet_summary(tx),
        "rollouts": (rollouts or list_rollouts(tx, few).items)[:_ROLLOUTS_SHOWN],
        "has_models": bool(list_models(tx, Paging(1)).items),
    }
