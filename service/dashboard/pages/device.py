"""One device: what it runs, what it can do, and what has happened to it."""

from starlette.responses import Response

from blobtool import values
from blobtool.api.devices import DeviceChange, Pin
from service.core.errors import ServiceError
from service.core.paging import Paging
from service.dashboard.choices import usable_versions
from service.dashboard.health import health_of
from service.dashboard.page_request import PageRequest
from service.fleet import devices as service
from service.fleet.queries import device_history, get_device

_SEARCHED_FOR_ERRORS = Paging(100)


def show(request: PageRequest) -> Response:
    name = request.path("name")
    with request.reading() as tx:
        device = get_device(tx, name)
        history = device_history(tx, name, request.paging)
        recent = device_history(tx, name, _SEARCHED_FOR_ERRORS).items
        choices = usable_versions(tx) if request.principal.may("operator") else {}
    return request.render(
        "device",
        device=device,
        health=health_of(device, tx.now - request.context.settings.silent_seconds),
        history=history,
        last_error=next((attempt for attempt in recent if attempt.error), None),
        choices=choices,
    )


def change(request: PageRequest) -> Response:
    name, action = request.path("name"), request.typed("action")
    partition = request.form.get("partition") or None
    with request.writing() as tx:
        match action:
            case "pin":
                model, _, version = request.typed("version").partition("/")
                pin = Pin(model=model, version=version, partition=partition)
                service.pin_device(tx, name, pin)
            case "unpin":
                service.unpin_device(tx, name, partition)
            case "tag":
                tags = values.split([request.typed("tags")])
                service.change_device(tx, name, DeviceChange(tags=tags))
            case "revoke":
                service.revoke_device(tx, name)
            case "reinstate":
                service.reinstate_device(tx, name)
            case _:
                raise ServiceError("the form names no action. Reload the page.")
    return request.redirect("devices", name, done=action)
