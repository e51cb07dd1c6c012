"""What operators do to a device."""

from sqlalchemy import Select, select, update

from blobtool.api.devices import DeviceChange, DeviceDetail, DeviceToken, NewDevice, Pin
from service.audit.events import record
from service.core.context import Transaction
from service.core.errors import Conflict, NotFound
from service.fleet import attempts, steps
from service.fleet.catalog import catalog_of, place_of
from service.fleet.labels import labels_for
from service.fleet.queries import detail_of, no_such_device
from service.fleet.reports import partition_of
from service.fleet.tables import AttemptRow, DeviceRow, PartitionRow
from service.registry.lookup import find_usable
from service.tokens.principal import DEVICE_PREFIX, digest_of, new_token


def locked_device(tx: Transaction, query: Select[DeviceRow]) -> DeviceRow | None:
    """Whatever changes a device, its partitions or its attempts holds this lock."""
    return tx.session.scalar(query.with_for_update(key_share=True))


def obtain_device(tx: Transaction, name: str) -> DeviceRow:
    """The locked device of this name, made if it is new."""
    query = select(DeviceRow).where(DeviceRow.name == name)
    while (device := locked_device(tx, query)) is None:
        _insert(tx, name)
    return device


def add_device(tx: Transaction, wanted: NewDevice) -> DeviceDetail:
    if not _insert(tx, wanted.name):
        raise Conflict(f"there is already a device {wanted.name}. Change it, or use another name.")
    device = _find(tx, wanted.name)
    device.tags, device.attributes = sorted(set(wanted.tags)), wanted.attributes
    device.labels = labels_for(device)
    record(tx, "device.added", device.name)
    return detail_of(tx, device)


def change_device(tx: Transaction, name: str, change: DeviceChange) -> DeviceDetail:
    device = _find(tx, name)
    if change.tags is not None:
        device.tags = sorted(set(change.tags))
    if change.attributes is not None:
        device.attributes = change.attributes
    if "gateway" in change.model_fields_set:
        device.gateway = change.gateway
    device.labels = labels_for(device)
    record(tx, "device.changed", name, **change.model_dump(exclude_unset=True))
    return detail_of(tx, device)


def delete_device(tx: Transaction, name: str) -> None:
    tx.session.delete(_find(tx, name))
    record(tx, "device.deleted", name)


def pin_device(tx: Transaction, name: str, pin: Pin) -> DeviceDetail:
    """Pinning again also gives a device that failed the version another try."""
    tx.lock()
    version, device = find_usable(tx, pin.model, pin.version), _find(tx, name)
    partition = _partition_to_pin(tx, device, pin.partition)
    if device.build_id and version.sha256 != partition.active:
        place = place_of(device, partition)._replace(pinned=version.sha256)
        if reason := catalog_of(tx).obstacle(tx, place, version.sha256):
            raise Conflict(f"{name} cannot run version {version.number} of {pin.model}: {reason}.")
    partition.pinned = version.sha256
    failures = update(AttemptRow).filter_by(partition_id=partition.id, cause="pin")
    tx.session.execute(failures.where(AttemptRow.state.in_(steps.FAILED)).values(counts=False))
    record(tx, "device.pinned", name, partition=partition.name, sha256=version.sha256)
    return detail_of(tx, device)


def unpin_device(tx: Transaction, name: str, partition: str | None = None) -> DeviceDetail:
    device = _find(tx, name)
    rows = [row for row in device.partitions if partition in (None, row.name)]
    if partition and not rows:
        raise NotFound(f"{name} has no partition {partition}. Leave it out to unpin them all.")
    for row in rows:
        if row.pinned:
            row.pinned = None
            record(tx, "device.unpinned", name, partition=row.name)
    return detail_of(tx, device)


def issue_device_token(tx: Transaction, name: str) -> DeviceToken:
    device, token = _find(tx, name), new_token(DEVICE_PREFIX)
    if device.revoked:
        raise Conflict(f"the device {name} is revoked. Reinstate it first.")
    device.token_digest = digest_of(token)
    record(tx, "device.token_issued", name)
    return DeviceToken(device=name, token=token)


def revoke_device(tx: Transaction, name: str) -> DeviceDetail:
    """Its token stops working, no gateway may speak for it, and its name cannot be enrolled."""
    device = _find(tx, name)
    device.revoked, device.token_digest = True, None
    for partition in device.partitions:
        attempts.cancel(tx, partition)
    record(tx, "device.revoked", name)
    return detail_of(tx, device)


def reinstate_device(tx: Transaction, name: str) -> DeviceDetail:
    """It is then free for an enrolment or a gateway to claim."""
    device = _find(tx, name)
    if device.revoked:
        device.revoked, device.gateway = False, None
        device.labels = labels_for(device)
        record(tx, "device.reinstated", name)
    return detail_of(tx, device)


def _find(tx: Transaction, name: str) -> DeviceRow:
    device = locked_device(tx, select(DeviceRow).where(DeviceRow.name == name))
    if device is None:
        raise no_such_device(name)
    return device


def _insert(tx: Transaction, name: str) -> bool:
    insert = tx.context.database.insert(DeviceRow).values(name=name, created_at=tx.now)
    return tx.session.scalar(insert.on_conflict_do_nothing().returning(DeviceRow.id)) is not None


def _partition_to_pin(tx: Transaction, device: DeviceRow, name: str | None) -> PartitionRow:
    if device.build_id is not None:
        return partition_of(device, name or None)
    for row in device.partitions:
        if row.name == (name or ""):
            return row
    device.partitions.append(PartitionRow(name=name or "", position=len(device.partitions)))
    tx.session.flush()
    return device.partitions[-1]
