"""What operators do to a device."""

from typing import Any

from sqlalchemy import delete

from blobtool.api.devices import DeviceChange, DeviceDetail, DeviceToken, NewDevice, Pin
from service.audit.events import record
from service.core.context import Transaction
from service.core.edits import changes_in
from service.core.errors import Conflict
from service.fleet import pins
from service.fleet.context import FleetTransaction
from service.fleet.labels import labels_from
from service.fleet.locked_device import BY_NAME, LockedDevice
from service.fleet.queries import get_device, no_such_device
from service.fleet.rules.partitions import Cancelled
from service.fleet.tables import DeviceRow
from service.fleet.token_limits import product_of
from service.tokens.principal import DEVICE_PREFIX, digest_of, new_token


def obtain_device(tx: FleetTransaction, name: str) -> LockedDevice:
    """The device of this name, made if it is new."""
    while (device := LockedDevice.find(tx, BY_NAME, name=name)) is None:
        _insert(tx, name)
    return device


def add_device(tx: FleetTransaction, wanted: NewDevice) -> DeviceDetail:
    if not _insert(tx, wanted.name):
        raise Conflict(f"there is already a device {wanted.name}. Change it, or use another name.")
    tx.reach.require_all_models("add a device")
    tx.reach.require_product(wanted.attributes.get("product"))
    device = obtain_device(tx, wanted.name)
    _relabel(device, tags=sorted(set(wanted.tags)), attributes=wanted.attributes)
    record(tx, "device.added", wanted.name)
    return get_device(tx, wanted.name)


def change_device(tx: FleetTransaction, name: str, change: DeviceChange) -> DeviceDetail:
    device = _find(tx, name)
    asked = change.model_dump(include={"tags", "attributes"}, exclude_none=True)
    if "gateway" in change.model_fields_set:
        asked["gateway"] = change.gateway
    read = change.was.model_dump(exclude_none=True) if change.was else {}
    if changed := changes_in(asked, read, {key: device.row[key] for key in asked}):
        was = {key: device.row[key] for key in changed}
        _relabel(device, **changed)
        record(tx, "device.changed", name, **changed, was=was)
    return get_device(tx, name)


def delete_device(tx: FleetTransaction, name: str) -> None:
    tx.session.execute(delete(DeviceRow).where(DeviceRow.id == _find(tx, name).row["id"]))
    record(tx, "device.deleted", name)


def pin_device(tx: FleetTransaction, name: str, pin: Pin) -> DeviceDetail:
    tx.lock()
    pins.pin(_find(tx, name, to_pin=True), pin)
    return get_device(tx, name)


def unpin_device(tx: FleetTransaction, name: str, partition: str | None = None) -> DeviceDetail:
    pins.unpin(_find(tx, name, to_pin=True), partition)
    return get_device(tx, name)


def issue_device_token(tx: FleetTransaction, name: str) -> DeviceToken:
    device, token = _find(tx, name), new_token(DEVICE_PREFIX)
    if device.row["revoked"]:
        raise Conflict(f"the device {name} is revoked. Reinstate it first.")
    device.change(token_digest=digest_of(token))
    record(tx, "device.token_issued", name)
    return DeviceToken(device=name, token=token)


def revoke_device(tx: FleetTransaction, name: str) -> DeviceDetail:
    """Its token stops working, no gateway may speak for it, and its name cannot be enrolled."""
    device = _find(tx, name)
    device.change(revoked=True, token_digest=None)
    for partition in list(device.partitions):
        device.apply(partition, Cancelled())
    record(tx, "device.revoked", name)
    return get_device(tx, name)


def reinstate_device(tx: FleetTransaction, name: str) -> DeviceDetail:
    """It is then free for an enrolment or a gateway to claim."""
    device = _find(tx, name)
    if device.row["revoked"]:
        _relabel(device, revoked=False, gateway=None)
        record(tx, "device.reinstated", name)
    return get_device(tx, name)


def _relabel(device: LockedDevice, **columns: Any) -> None:
    device.change(labels=labels_from(device.row | columns), **columns)
    device.tx.reach.require_product(
        device.row["attributes"].get("product") or device.row["product"]
    )


def _find(tx: FleetTransaction, name: str, to_pin: bool = False) -> LockedDevice:
    device = LockedDevice.find(tx, BY_NAME, name=name)
    if device is None or (tx.reach.products and product_of(device.row) not in tx.reach.products):
        raise no_such_device(name)
    if not to_pin:
        tx.reach.require_all_models("change a device")
    return device


def _insert(tx: Transaction, name: str) -> bool:
    insert = tx.context.database.insert(DeviceRow).values(name=name, created_at=tx.now)
    return tx.session.scalar(insert.on_conflict_do_nothing().returning(DeviceRow.id)) is not None
