"""How a device becomes known, and who a token stands for."""

from sqlalchemy import bindparam, select

from blobtool.api.devices import DeviceToken
from blobtool.api.updates import Enrolment, Registration
from service.audit.events import record
from service.core.context import Transaction
from service.core.errors import Conflict
from service.fleet.context import FleetTransaction
from service.fleet.device_requests import DeviceRequest, refuse_if_revoked
from service.fleet.devices import obtain_device
from service.fleet.labels import labels_from
from service.fleet.locked_device import LockedDevice
from service.fleet.tables import DeviceRow
from service.fleet.token_limits import product_of
from service.tokens.principal import DEVICE_PREFIX, Principal, digest_of, new_token
from service.tokens.service import authenticate, spend_use

_BY_TOKEN = select(DeviceRow.id, DeviceRow.name).where(
    DeviceRow.token_digest == bindparam("digest")
)


def identify(tx: Transaction, token: str) -> Principal:
    """The device, or else the holder of an issued token."""
    if token.startswith(DEVICE_PREFIX):
        found = tx.session.connection().execute(_BY_TOKEN, {"digest": digest_of(token)}).first()
        if found:
            return Principal(found.id, found.name, "device")
    return authenticate(tx, token)


def enrol(tx: FleetTransaction, principal: Principal, wanted: Enrolment) -> DeviceToken:
    """A device that an operator has listed keeps its tags. One that has a token keeps that."""
    token = new_token(DEVICE_PREFIX)
    if wanted.secret:
        token = DEVICE_PREFIX + digest_of(f"{wanted.name}\n{wanted.secret}")[:40]
    refuse_if_revoked(device := obtain_device(tx, wanted.name))
    if device.row["token_digest"] != digest_of(token):
        _claim(principal, device, [])
        device.change(token_digest=digest_of(token))
        record(tx, "device.enrolled", device.name)
    return DeviceToken(device=device.name, token=token)


def register(tx: FleetTransaction, gateway: Principal, registration: Registration) -> None:
    refuse_if_revoked(device := obtain_device(tx, registration.name))
    if device.row["gateway"] != gateway.name:
        _claim(gateway, device, registration.tags)
        device.change(gateway=gateway.name)
        record(tx, "device.registered", device.name)
    DeviceRequest(device).take_status(registration)


def _claim(principal: Principal, device: LockedDevice, tags: list[str]) -> None:
    row = device.row
    if row["token_digest"] or row["gateway"]:
        raise Conflict(
            f"the device {device.name} already has its own token or another gateway. "
            "Choose another name, or have an operator revoke and reinstate it."
        )
    for product in principal.reach.products:
        principal.reach.require_product(product_of(row) or product)
        device.change(attributes={"product": product} | row["attributes"])
    tags = sorted({*row["tags"], *tags, *spend_use(device.tx, principal)})
    device.change(
        tags=tags, labels=labels_from(device.row | {"tags": tags}), last_seen=device.tx.now
    )
