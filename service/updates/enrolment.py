"""How a device becomes known, and which device a request speaks for."""

from sqlalchemy import select

from blobtool.api.devices import DeviceToken
from blobtool.api.updates import Enrolment, Registration
from service.audit.service import record
from service.core.context import Work
from service.core.errors import Conflict, Forbidden, NotFound, ServiceError
from service.devices.labels import labels_for
from service.devices.service import locked_device, obtain_device
from service.devices.tables import DeviceRow
from service.tokens.principal import DEVICE_PREFIX, Principal, digest_of, new_token
from service.tokens.service import spend_use
from service.updates.presence import Presence
from service.updates.reports import take_status


def enrol(work: Work, principal: Principal, wanted: Enrolment) -> DeviceToken:
    """A device that an operator has listed keeps its tags. One that has a token keeps that."""
    token = new_token(DEVICE_PREFIX)
    if wanted.secret:
        token = DEVICE_PREFIX + digest_of(f"{wanted.name}\n{wanted.secret}")[:40]
    device = _unrevoked(obtain_device(work, wanted.name))
    if device.token_digest != digest_of(token):
        _claim(work, principal, device, [])
        device.token_digest = digest_of(token)
        record(work, "device.enrolled", device.name)
    return DeviceToken(device=device.name, token=token)


def register(work: Work, gateway: Principal, registration: Registration) -> None:
    device = _unrevoked(obtain_device(work, registration.name))
    if device.gateway != gateway.name:
        _claim(work, gateway, device, registration.tags)
        device.gateway = gateway.name
        record(work, "device.registered", device.name)
    take_status(work, device, registration)


def device_for(work: Work, principal: Principal, name: str | None) -> DeviceRow:
    """The caller's own device, or the named one behind the calling gateway, locked."""
    if principal.role == "device" and name not in (None, principal.name):
        raise Forbidden("a device's token speaks only for that device. Leave out `device`.")
    if principal.role == "gateway" and name is None:
        raise ServiceError("a gateway must say which device it speaks for. Add `?device=NAME`.")
    if principal.role == "device":
        query = select(DeviceRow).where(DeviceRow.id == principal.id)
    else:
        query = select(DeviceRow).where(DeviceRow.name == name, DeviceRow.gateway == principal.name)
    if (device := locked_device(work, query)) is None:
        raise NotFound(f"this gateway has no device {name}. Register it first.")
    work.context.part(Presence).saw(_unrevoked(device).id, work.now)
    return device


def _unrevoked(device: DeviceRow) -> DeviceRow:
    if device.revoked:
        raise Forbidden(f"the device {device.name} is revoked. An operator can reinstate it.")
    return device


def _claim(work: Work, principal: Principal, device: DeviceRow, tags: list[str]) -> None:
    if device.token_digest or device.gateway:
        raise Conflict(
            f"the device {device.name} already has its own token or another gateway. "
            "Choose another name, or have an operator revoke and reinstate it."
        )
    device.tags = sorted({*device.tags, *tags, *spend_use(work, principal)})
    device.labels, device.last_seen = labels_for(device), work.now
