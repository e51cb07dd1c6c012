"""The fleet at a glance, and its devices."""

from starlette.responses import Response

from blobtool.api.devices import Fleet
from service.core.context import Transaction
from service.core.errors import ServiceError
from service.core.paging import Paging
from service.dashboard.health import health_of
from service.dashboard.page_request import PageRequest
from service.fleet.queries import DeviceFilter, fleet_summary, list_devices
from service.fleet.rollouts import list_rollouts
from service.fleet.rules.phases import UNFINISHED
from service.registry.versions import list_models

_LONGEST_SEARCH = 200
_ROLLOUTS_SHOWN = 4
_BY_URGENCY = sorted(UNFINISHED, key=["halted", "awaiting_approval", "running", "paused"].index)


def show(request: PageRequest) -> Response:
    """Searching and paging ask for the list alone, and so do not wait for the fleet's count."""
    wanted = _filter(request)
    with request.reading() as tx:
        devices = list_devices(tx, request.paging, wanted)
        is_list_only = request.http.headers.get("x-part") == "devices"
        overview = {} if is_list_only else _overview(tx, fleet_summary(tx))
    since = tx.now - request.context.settings.silent_seconds
    rows = [(device, health_of(device, since)) for device in devices.items]
    page = "fleet_devices" if is_list_only else "fleet"
    return request.render(page, rows=rows, after=devices.next, wanted=wanted, **overview)


def _filter(request: PageRequest) -> DeviceFilter:
    search, tag, active, health = map(request.query, ("search", "tag", "active", "health"))
    if health not in ("", "failing", "silent"):
        raise ServiceError("the list can be narrowed to failing or silent devices. Choose one.")
    return DeviceFilter(search[:_LONGEST_SEARCH], [tag] if tag else [], active, health)


def _overview(tx: Transaction, fleet: Fleet) -> dict[str, object]:
    few = Paging(_ROLLOUTS_SHOWN)
    rollouts = [item for state in _BY_URGENCY for item in list_rollouts(tx, few, state).items]
    return {
        "fleet": fleet,
        "rollouts": (rollouts or list_rollouts(tx, few).items)[:_ROLLOUTS_SHOWN],
        "has_models": bool(list_models(tx, Paging(1)).items),
    }
