"""How a device becomes known, and which device a request speaks for."""

from sqlalchemy import select

from blobtool.api.devices import DeviceToken
from blobtool.api.updates import Enrolment, Registration
from service.audit.events import record
from service.core.context import Transaction
from service.core.errors import Conflict, Forbidden, NotFound, ServiceError
from service.fleet.devices import locked_device, obtain_device
from service.fleet.labels import labels_for
from service.fleet.presence import Presence
from service.fleet.reports import take_status
from service.fleet.tables import DeviceRow
from service.tokens.principal import DEVICE_PREFIX, Principal, digest_of, new_token
from service.tokens.service import spend_use


def enrol(tx: Transaction, principal: Principal, wanted: Enrolment) -> DeviceToken:
    """A device that an operator has listed keeps its tags. One that has a token keeps that."""
    token = new_token(DEVICE_PREFIX)
    if wanted.secret:
        token = DEVICE_PREFIX + digest_of(f"{wanted.name}\n{wanted.secret}")[:40]
    device = _unrevoked(obtain_device(tx, wanted.name))
    if device.token_digest != digest_of(token):
        _claim(tx, principal, device, [])
        device.token_digest = digest_of(token)
        record(tx, "device.enrolled", device.name)
    return DeviceToken(device=device.name, token=token)


def register(tx: Transaction, gateway: Principal, registration: Registration) -> None:
    device = _unrevoked(obtain_device(tx, registration.name))
    if device.gateway != gateway.name:
        _claim(tx, gateway, device, registration.tags)
        device.gateway = gateway.name
        record(tx, "device.registered", device.name)
    take_status(tx, device, registration)


def device_for(tx: Transaction, principal: Principal, name: str | None) -> DeviceRow:
    """The caller's own device, or the named one behind the calling gateway, locked."""
    if principal.role == "device" and name not in (None, principal.name):
        raise Forbidden("a device's token speaks only for that device. Leave out `device`.")
    if principal.role == "gateway" and name is None:
        raise ServiceError("a gateway must say which device it speaks for. Add `?device=NAME`.")
    if principal.role == "device":
        query = select(DeviceRow).where(DeviceRow.id == principal.id)
    else:
        query = select(DeviceRow).where(DeviceRow.name == name, DeviceRow.gateway == principal.name)
    if (device := locked_device(tx, query)) is None:
        raise NotFound(f"this gateway has no device {name}. Register it first.")
    tx.context.part(Presence).saw(_unrevoked(device).id, tx.now)
    return device


def _unrevoked(device: DeviceRow) -> DeviceRow:
    if device.revoked:
        raise Forbidden(f"the device {device.name} is revoked. An operator can reinstate it.")
    return device


def _claim(tx: Transaction, principal: Principal, device: DeviceRow, tags: list[str]) -> None:
    if device.token_digest or device.gateway:
        raise Conflict(
            f"the device {device.name} already has its own token or another gateway. "
            "Choose another name, or have an operator revoke and reinstate it."
        )
    device.tags = sorted({*device.tags, *tags, *spend_use(tx, principal)})
    device.labels, device.last_seen = labels_for(device), tx.now
