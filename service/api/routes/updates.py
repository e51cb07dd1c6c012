from typing import Annotated

from fastapi import Path, Query, Request, Response

from blobtool.api.common import DeviceName, Line
from blobtool.api.devices import DeviceToken
from blobtool.api.updates import Enrolment, Poll, Readings, Registration, Report, Status
from service.api.downloads import download_route, gives_last_byte, serve
from service.api.routing import Call, allow, new_router
from service.fleet import enrolment
from service.fleet.device_requests import DeviceRequest
from service.fleet.idle_polls import NO_MODEL
from service.fleet.packages import ID_DIGITS, download_for

router = new_router("device API")
ForDevice = Annotated[DeviceName | None, Query(description="For a gateway: which of its devices.")]
Active = Annotated[str | None, Query(pattern=rf"^([0-9a-f]{{64}}|{NO_MODEL})$")]
DEVICE_ROLES = "device", "gateway"


@router.post("/v1/enrol", status_code=201, openapi_extra=allow("enrolment"))
def enrol(call: Call, wanted: Enrolment) -> DeviceToken:
    """Exchange a device's name for its token."""
    with call.writing() as tx:
        return enrolment.enrol(tx, call.principal, wanted)


@router.post("/v1/gateway/devices", status_code=204, openapi_extra=allow("gateway"))
def register_device(call: Call, registration: Registration) -> None:
    """Claim a device for the gateway, and send its status. It is safe to repeat."""
    with call.writing() as tx:
        enrolment.register(tx, call.principal, registration)


@router.put("/v1/d/status", status_code=204, openapi_extra=allow(*DEVICE_ROLES))
def send_status(call: Call, status: Status, device: ForDevice = None) -> None:
    """Send it at every start, and again if a poll answers 409."""
    with call.writing() as tx:
        DeviceRequest.by(tx, call.principal, device).take_status(status)


@router.get("/v1/d/poll", openapi_extra=allow(*DEVICE_ROLES))
def poll(
    call: Call,
    response: Response,
    device: ForDevice = None,
    active: Active = None,
    partition: Line | None = None,
) -> Poll:
    """Ask for an update. `active` is the hash that the device runs, or `none`.

    An offer's `url` is a path, unless the service has a `PUBLIC_URL`.
    """
    response.headers["Cache-Control"] = "no-store"
    with call.writing() as tx:
        device_request = DeviceRequest.by(tx, call.principal, device)
        if active:
            device_request.take_active(None if active == NO_MODEL else active, partition)
        return device_request.poll(partition)


@download_route(router, "/v1/d/u/{id}", allow(*DEVICE_ROLES))
def download_update(
    call: Call, request: Request, id: Annotated[str, Path(pattern=rf"^[0-9a-f]{{{ID_DIGITS}}}$")]
) -> Response:
    """An offer's bytes, for the receiver. A gateway need not name the device."""
    with call.context.glancing() as tx:
        download, is_watched = download_for(tx, call.principal, id)
    response = serve(request, download)
    if is_watched and gives_last_byte(request, response, download):
        with call.writing() as tx:
            DeviceRequest.by(tx, call.principal).note_fetched(id)
    return response


@router.post("/v1/d/report", status_code=204, openapi_extra=allow(*DEVICE_ROLES))
def send_report(call: Call, report: Report, device: ForDevice = None) -> None:
    """Say how an offer is going."""
    with call.writing() as tx:
        DeviceRequest.by(tx, call.principal, device).take_report(report)


@router.post("/v1/d/readings", status_code=204, openapi_extra=allow(*DEVICE_ROLES))
def send_readings(call: Call, readings: Readings, device: ForDevice = None) -> None:
    """The application's metrics, for a rollout's guards."""
    with call.writing() as tx:
        DeviceRequest.by(tx, call.principal, device).take_readings(readings)
