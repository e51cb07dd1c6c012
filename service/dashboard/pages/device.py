"""One device: what it runs, what it can do, and what has happened to it."""

from starlette.responses import Response

from blobtool import values
from blobtool.api.devices import DeviceChange, Pin
from service.core.errors import ServiceError
from service.core.paging import Paging
from service.dashboard.choices import usable_versions
from service.dashboard.health import health_of
from service.dashboard.visit import Visit
from service.fleet import devices as service
from service.fleet.queries import device_history, get_device

_SEARCHED_FOR_ERRORS = Paging(100)


def show(visit: Visit) -> Response:
    name = visit.path("name")
    with visit.reading() as tx:
        device = get_device(tx, name)
        history = device_history(tx, name, visit.paging)
        recent = device_history(tx, name, _SEARCHED_FOR_ERRORS).items
        choices = usable_versions(tx) if visit.principal.may("operator") else {}
    return visit.render(
        "device",
        device=device,
        health=health_of(device, tx.now - visit.context.settings.silent_seconds),
        history=history,
        last_error=next((attempt for attempt in recent if attempt.error), None),
        choices=choices,
    )


def change(visit: Visit) -> Response:
    name, action = visit.path("name"), visit.typed("action")
    partition = visit.form.get("partition") or None
    with visit.writing() as tx:
        match action:
            case "pin":
                model, _, version = visit.typed("version").partition("/")
                pin = Pin(model=model, version=version, partition=partition)
                service.pin_device(tx, name, pin)
            case "unpin":
                service.unpin_device(tx, name, partition)
            case "tag":
                tags = values.split([visit.typed("tags")])
                service.change_device(tx, name, DeviceChange(tags=tags))
            case "revoke":
                service.revoke_device(tx, name)
            case "reinstate":
                service.reinstate_device(tx, name)
            case _:
                raise ServiceError("the form names no action. Reload the page.")
    return visit.redirect("devices", name, done=action)
