"""One device: what it runs, what it can do, and what has happened to it."""

from starlette.responses import Response

from blobtool.api.devices import Device, DeviceChange, Pin
from service.core.paging import Paging
from service.dashboard.forms import FormReader, Mistakes, blaming
from service.dashboard.health import health_of
from service.dashboard.listing import listing_of
from service.dashboard.page_request import PageRequest
from service.dashboard.versions import names_of, usable_versions
from service.fleet import devices as service
from service.fleet.context import FleetTransaction
from service.fleet.outlook import outlooks_without_pin
from service.fleet.queries import attempts_page, get_device, history_of
from service.fleet.tables import AttemptRow
from service.fleet.versions import withdrawn_by
from service.registry.lookup import find_version

_SEARCHED_FOR_ERRORS = Paging(100)


def show(request: PageRequest) -> Response:
    name, paging = request.path("name"), request.paging
    with request.reading() as tx:
        device, query = get_device(tx, name), history_of(tx, name)
        history = listing_of(tx, attempts_page(tx, query, paging), query, AttemptRow.id, paging)
        recent = attempts_page(tx, query, _SEARCHED_FOR_ERRORS).items
        choices = usable_versions(tx, chosen=request.typed("version"))
        outlooks = outlooks_without_pin(tx, name)
    return request.render(
        "device",
        device=device,
        health=health_of(device, tx.now - request.context.settings.silent_seconds),
        history=history,
        last_error=next((attempt for attempt in recent if attempt.error), None),
        choices=choices,
        outlooks=outlooks,
    )


def change(request: PageRequest) -> Response:
    name, form = request.path("name"), FormReader(request.form)
    action = request.require_action("pin", "unpin", "tag", "revoke", "reinstate")
    partition = request.form.get("partition") or None
    with request.writing() as tx:
        match action:
            case "pin":
                _pin(tx, get_device(tx, name), form, partition)
            case "unpin":
                service.unpin_device(tx, name, partition)
            case "tag":
                # Both lists are read alike, so only what was typed differs between them.
                tags, was = form.listed("tags"), {"tags": form.listed("was")}
                change = form.finish(DeviceChange, {"tags": tags, "was": was}, lambda _: "tags")
                service.change_device(tx, name, change)
            case "revoke":
                service.revoke_device(tx, name)
            case "reinstate":
                service.reinstate_device(tx, name)
    return request.redirect("devices", name, done=action)


def _pin(tx: FleetTransaction, device: Device, form: FormReader, partition: str | None) -> None:
    """A pin to a rolled-back version, or to another model, is undone unless a tick confirms it."""
    asked = form.version() | {"partition": partition, "force": form.is_ticked("force")}
    pin = form.finish(Pin, asked, lambda at: "partition" if "partition" in at else "version")
    with blaming("version", *["partition"] * (len(device.partitions) > 1)):
        pinned = service.pin_device(tx, device.name, pin)
    doubts = {}
    if rollout := withdrawn_by(tx, find_version(tx, pin.model, pin.version)):
        doubts["withdrawn"] = f"This version was rolled back in rollout {rollout}."
    before = {state.name: state.pinned for state in device.partitions}
    for state in pinned.partitions:
        running = [row.model for row in names_of(tx, state.active, pin.model)]
        if state.pinned != before.get(state.name) and running and pin.model not in running:
            words = f"The partition {state.name} runs {running[0]}, and this is {pin.model}."
            doubts["replace"] = words
    if unticked := [box for box in doubts if not form.is_ticked(box)]:
        raise Mistakes({box: f"{doubts[box]} Tick this if you mean it." for box in unticked})
