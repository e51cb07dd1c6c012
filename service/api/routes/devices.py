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
from service.api.routing import Call, Paged, allow, gives, new_router
from service.api.uploads import with_upload
from service.fleet import bulk, holds, queries
from service.fleet import devices as service

router = new_router("devices")
_CSV = "text/csv"


@router.get("/v1/fleet", openapi_extra=allow("viewer"))
def get_fleet(call: Call) -> Fleet:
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
    with call.reading() as tx:
        return queries.list_devices(tx, paging, queries.DeviceFilter(search, tag, active, health))


@router.post("/v1/devices", status_code=201, openapi_extra=allow("operator"))
def add_device(call: Call, wanted: NewDevice) -> DeviceDetail:
    with call.writing() as tx:
        return service.add_device(tx, wanted)


@router.get(
    "/v1/devices.csv", response_class=Response, responses=gives(_CSV), openapi_extra=allow("viewer")
)
def export_devices(call: Call) -> Response:
    headers = {"Content-Disposition": 'attachment; filename="devices.csv"'}
    return StreamingResponse(
        bulk.export_devices(call.context, call.principal.actor), headers=headers, media_type=_CSV
    )


@router.post("/v1/devices.csv", openapi_extra=allow("operator", upload=_CSV))
async def import_devices(call: Call, request: Request) -> Imported:
    return await with_upload(
        request,
        call.context.settings.max_csv_bytes,
        lambda data: bulk.import_devices(call.context, call.principal.actor, data),
    )


@router.get("/v1/devices/{name}", openapi_extra=allow("viewer"))
def get_device(call: Call, name: DeviceName) -> DeviceDetail:
    with call.reading() as tx:
        return queries.get_device(tx, name)


@router.patch("/v1/devices/{name}", openapi_extra=allow("operator"))
def change_device(call: Call, name: DeviceName, change: DeviceChange) -> DeviceDetail:
    with call.writing() as tx:
        return service.change_device(tx, name, change)


@router.delete("/v1/devices/{name}", status_code=204, openapi_extra=allow("operator"))
def delete_device(call: Call, name: DeviceName) -> None:
    with call.writing() as tx:
        service.delete_device(tx, name)


@router.get("/v1/devices/{name}/history", openapi_extra=allow("viewer"))
def get_history(call: Call, name: DeviceName, paging: Paged) -> Page[Attempt]:
    with call.reading() as tx:
        return queries.device_history(tx, name, paging)


@router.put("/v1/devices/{name}/pin", openapi_extra=allow("operator"))
def pin_device(call: Call, name: DeviceName, pin: Pin) -> DeviceDetail:
    with call.writing() as tx:
        return service.pin_device(tx, name, pin)


@router.delete("/v1/devices/{name}/pin", openapi_extra=allow("operator"))
def unpin_device(call: Call, name: DeviceName, partition: Line | None = None) -> DeviceDetail:
    with call.writing() as tx:
        return service.unpin_device(tx, name, partition)


@router.post("/v1/devices/{name}/token", openapi_extra=allow("operator"))
def issue_device_token(call: Call, name: DeviceName) -> DeviceToken:
    with call.writing() as tx:
        return service.issue_device_token(tx, name)


@router.post("/v1/devices/{name}/revoke", openapi_extra=allow("operator"))
def revoke_device(call: Call, name: DeviceName) -> DeviceDetail:
    with call.writing() as tx:
        return service.revoke_device(tx, name)


@router.post("/v1/devices/{name}/reinstate", openapi_extra=allow("operator"))
def reinstate_device(call: Call, name: DeviceName) -> DeviceDetail:
    with call.writing() as tx:
        return service.reinstate_device(tx, name)
