"""What operators do to a device."""

from sqlalchemy import Select, select, update

from blobtool.api.devices import DeviceChange, DeviceDetail, DeviceToken, NewDevice, Pin
from service.audit.service import record
from service.core.context import Work
from service.core.errors import Conflict, NotFound
from service.devices.labels import labels_for
from service.devices.queries import detail_of, no_such_device
from service.devices.tables import DeviceRow, PartitionRow
from service.rollouts.catalog import catalog_of, place_of
from service.tokens.principal import DEVICE_PREFIX, digest_of, new_token
from service.updates import attempts, steps
from service.updates.reports import partition_of
from service.updates.tables import AttemptRow
from service.versions.lookup import find_usable


def locked_device(work: Work, query: Select[DeviceRow]) -> DeviceRow | None:
    """Whatever changes a device, its partitions or its attempts holds this lock."""
    return work.session.scalar(query.with_for_update(key_share=True))


def obtain_device(work: Work, name: str) -> DeviceRow:
    """The locked device of this name, made if it is new."""
    query = select(DeviceRow).where(DeviceRow.name == name)
    while (device := locked_device(work, query)) is None:
        _insert(work, name)
    return device


def add_device(work: Work, wanted: NewDevice) -> DeviceDetail:
    if not _insert(work, wanted.name):
        raise Conflict(f"there is already a device {wanted.name}. Change it, or use another name.")
    device = _find(work, wanted.name)
    device.tags, device.attributes = sorted(set(wanted.tags)), wanted.attributes
    device.labels = labels_for(device)
    record(work, "device.added", device.name)
    return detail_of(work, device)


def change_device(work: Work, name: str, change: DeviceChange) -> DeviceDetail:
    device = _find(work, name)
    if change.tags is not None:
        device.tags = sorted(set(change.tags))
    if change.attributes is not None:
        device.attributes = change.attributes
    if "gateway" in change.model_fields_set:
        device.gateway = change.gateway
    device.labels = labels_for(device)
    record(work, "device.changed", name, **change.model_dump(exclude_unset=True))
    return detail_of(work, device)


def delete_device(work: Work, name: str) -> None:
    work.session.delete(_find(work, name))
    record(work, "device.deleted", name)


def pin_device(work: Work, name: str, pin: Pin) -> DeviceDetail:
    """Pinning again also gives a device that failed the version another try."""
    work.lock()
    version, device = find_usable(work, pin.model, pin.version), _find(work, name)
    partition = _partition_to_pin(work, device, pin.partition)
    if device.build_id and version.sha256 != partition.active:
        place = place_of(device, partition)._replace(pinned=version.sha256)
        if reason := catalog_of(work).obstacle(work, place, version.sha256):
            raise Conflict(f"{name} cannot run version {version.number} of {pin.model}: {reason}.")
    partition.pinned = version.sha256
    failures = update(AttemptRow).filter_by(partition_id=partition.id, cause="pin")
    work.session.execute(failures.where(AttemptRow.state.in_(steps.FAILED)).values(counts=False))
    record(work, "device.pinned", name, partition=partition.name, sha256=version.sha256)
    return detail_of(work, device)


def unpin_device(work: Work, name: str, partition: str | None = None) -> DeviceDetail:
    device = _find(work, name)
    rows = [row for row in device.partitions if partition in (None, row.name)]
    if partition and not rows:
        raise NotFound(f"{name} has no partition {partition}. Leave it out to unpin them all.")
    for row in rows:
        if row.pinned:
            row.pinned = None
            record(work, "device.unpinned", name, partition=row.name)
    return detail_of(work, device)


def issue_device_token(work: Work, name: str) -> DeviceToken:
    device, token = _find(work, name), new_token(DEVICE_PREFIX)
    if device.revoked:
        raise Conflict(f"the device {name} is revoked. Reinstate it first.")
    device.token_digest = digest_of(token)
    record(work, "device.token_issued", name)
    return DeviceToken(device=name, token=token)


def revoke_device(work: Work, name: str) -> DeviceDetail:
    """Its token stops working, no gateway may speak for it, and its name cannot be enrolled."""
    device = _find(work, name)
    device.revoked, device.token_digest = True, None
    for partition in device.partitions:
        attempts.cancel(work, partition)
    record(work, "device.revoked", name)
    return detail_of(work, device)


def reinstate_device(work: Work, name: str) -> DeviceDetail:
    """It is then free for an enrolment or a gateway to claim."""
    device = _find(work, name)
    if device.revoked:
        device.revoked, device.gateway = False, None
        device.labels = labels_for(device)
        record(work, "device.reinstated", name)
    return detail_of(work, device)


def _find(work: Work, name: str) -> DeviceRow:
    device = locked_device(work, select(DeviceRow).where(DeviceRow.name == name))
    if device is None:
        raise no_such_device(name)
    return device


def _insert(work: Work, name: str) -> bool:
    insert = work.context.database.insert(DeviceRow).values(name=name, created_at=work.now)
    return work.session.scalar(insert.on_conflict_do_nothing().returning(DeviceRow.id)) is not None


def _partition_to_pin(work: Work, device: DeviceRow, name: str | None) -> PartitionRow:
    if device.build_id is not None:
        return partition_of(device, name or None)
    for row in device.partitions:
        if row.name == (name or ""):
            return row
    device.partitions.append(PartitionRow(name=name or "", position=len(device.partitions)))
    work.session.flush()
    return device.partitions[-1]
