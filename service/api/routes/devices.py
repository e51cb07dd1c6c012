from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from blobtool.api.common import DeviceName, Line, Page, Sha256, Tag
from blobtool.api.devices import (
    Attempt,
    Device,
    DeviceChange,
    DeviceDetail,
    DeviceToken,
    Fleet,
    Health,
    Held,
    Imported,
    NewDevice,
    Pin,
)
from service.api.routing import Call, Paged, allow, gives, new_router, with_upload
from service.fleet import devices as service
from service.fleet import holds, import_export, queries

router = new_router("devices")
_CSV = "text/csv"


@router.get("/v1/fleet", openapi_extra=allow("viewer"))
def get_fleet(call: Call) -> Fleet:
    """Which versions run in the field, and how many devices are in trouble."""
    with call.reading() as tx:
        return queries.fleet_summary(tx)


@router.post("/v1/fleet/resume", openapi_extra=allow("operator"))
def resume_fleet(call: Call) -> Held:
    """Let go of all that a restore has paused. The answer says what that was."""
    with call.writing() as tx:
        return holds.resume_fleet(tx)


@router.get("/v1/devices", openapi_extra=allow("viewer"))
def list_devices(
    call: Call,
    paging: Paged,
    tag: Annotated[list[Tag], Query(default_factory=list), Field(max_length=50)],
    search: Line | None = None,
    active: Sha256 | None = None,
    health: Health | None = None,
) -> Page[Device]:
    """Repeat `tag` to ask for several. `active` is the hash that a device runs."""
    with call.reading() as tx:
        return queries.list_devices(tx, paging, queries.DeviceFilter(search, tag, active, health))


@router.post("/v1/devices", status_code=201, openapi_extra=allow("operator"))
def add_device(call: Call, wanted: NewDevice) -> DeviceDetail:
    """List a device before it enrols, to give it tags and attributes."""
    with call.writing() as tx:
        return service.add_device(tx, wanted)


@router.get(
    "/v1/devices.csv", response_class=Response, responses=gives(_CSV), openapi_extra=allow("viewer")
)
def export_devices(call: Call) -> Response:
    """Every device, in a file that imports unchanged.

    An import ignores its columns `product`, `gateway`, `active`, `last_seen` and `revoked`.
    """
    headers = {"Content-Disposition": 'attachment; filename="devices.csv"'}
    return StreamingResponse(
        import_export.export_devices(call.context, call.principal.actor),
        headers=headers,
        media_type=_CSV,
    )


@router.post("/v1/devices.csv", openapi_extra=allow("operator", upload=_CSV))
async def import_devices(call: Call, request: Request) -> Imported:
    """Add or update a device for each row.

    The name's column may be headed `name`, `device`, `device id`, `id` or `serial`. `tags` have
    `;`, `,` or `|` between them. Every other column is an attribute, whose value stays text. Its
    key is in lower case unless the heading is `attribute:Key`. Commas, semicolons and tabs, title
    rows and empty rows are all read.

    The whole file is checked first. A name that a spreadsheet rounded to `3.59E+14`, an error cell
    or a totals row is refused with its line.
    """
    return await with_upload(
        request,
        call.context.settings.max_csv_bytes,
        lambda data: import_export.import_devices(call.context, call.principal.actor, data),
    )


@router.get("/v1/devices/{name}", openapi_extra=allow("viewer"))
def get_device(call: Call, name: DeviceName) -> DeviceDetail:
    """The device with its partitions, and the abilities that it last reported."""
    with call.reading() as tx:
        return queries.get_device(tx, name)


@router.patch("/v1/devices/{name}", openapi_extra=allow("operator"))
def change_device(call: Call, name: DeviceName, change: DeviceChange) -> DeviceDetail:
    """With `was`, a field that somebody else has changed meanwhile gives 409."""
    with call.writing() as tx:
        return service.change_device(tx, name, change)


@router.delete("/v1/devices/{name}", status_code=204, openapi_extra=allow("operator"))
def delete_device(call: Call, name: DeviceName) -> None:
    """Forget the device and its history. To keep it out, revoke it instead."""
    with call.writing() as tx:
        service.delete_device(tx, name)


@router.get("/v1/devices/{name}/history", openapi_extra=allow("viewer"))
def get_history(call: Call, name: DeviceName, paging: Paged) -> Page[Attempt]:
    """Each update that the device was offered, and what came of it."""
    with call.reading() as tx:
        return queries.device_history(tx, name, paging)


@router.put("/v1/devices/{name}/pin", openapi_extra=allow("operator"))
def pin_device(call: Call, name: DeviceName, pin: Pin) -> DeviceDetail:
    """Keep the device on one version, whatever the rollouts say."""
    with call.writing() as tx:
        return service.pin_device(tx, name, pin)


@router.delete("/v1/devices/{name}/pin", openapi_extra=allow("operator"))
def unpin_device(call: Call, name: DeviceName, partition: Line | None = None) -> DeviceDetail:
    """Without `partition`, all of its pins go."""
    with call.writing() as tx:
        return service.unpin_device(tx, name, partition)


@router.post("/v1/devices/{name}/token", openapi_extra=allow("operator"))
def issue_device_token(call: Call, name: DeviceName) -> DeviceToken:
    """The new token replaces the old one."""
    with call.writing() as tx:
        return service.issue_device_token(tx, name)


@router.post("/v1/devices/{name}/revoke", openapi_extra=allow("operator"))
def revoke_device(call: Call, name: DeviceName) -> DeviceDetail:
    """Its token stops working, no gateway may speak for it, and it cannot enrol."""
    with call.writing() as tx:
        return service.revoke_device(tx, name)


@router.post("/v1/devices/{name}/reinstate", openapi_extra=allow("operator"))
def reinstate_device(call: Call, name: DeviceName) -> DeviceDetail:
    """A revoked device may then enrol again."""
    with call.writing() as tx:
        return service.reinstate_device(tx, name)
