"""Pins: an operator's choice of version for one device, above any rollout."""

from sqlalchemy import select, update

from blobtool.api.devices import Pin
from service.audit.events import record
from service.audit.tables import EventRow
from service.core.errors import Conflict, NotFound, ServiceError
from service.fleet.locked_device import LockedDevice
from service.fleet.rules.attempts import FAILED
from service.fleet.rules.routes import Obstacle, Route, WantedVersion
from service.fleet.tables import AttemptRow, DeviceRow
from service.fleet.versions import builds_to_ship, find_to_ship
from service.registry.lookup import version_with_hash, visible_version
from service.registry.releases import shipped_to

_UNNAMED = ""


def pin(device: LockedDevice, wanted: Pin) -> None:
    """Pinning again also gives a device that failed the version another try."""
    tx = device.tx
    tx.reach.require_no_approval("pin a device")
    if device.row["revoked"]:
        raise Conflict(f"{device.name} is revoked, so it gets no update. Reinstate it first.")
    version = find_to_ship(tx, wanted.model, wanted.version)
    name = _partition_to_pin(device, wanted)
    _require_own_pin(device, name)
    at, builds = device.partitions[name].situation, tuple(builds_to_ship(tx, version))
    sha256 = at.active if at.active in builds else version.sha256
    forced: tuple[str, ...] = ()
    if device.present and at.active not in builds:
        route = device.lookups.route(at, WantedVersion(builds, force=wanted.force))
        if isinstance(route, Obstacle):
            way_on = " Force it only if you are sure." if route.can_be_forced else ""
            raise Conflict(
                f"{device.name} cannot run version {version.number} of {wanted.model}: "
                f"{route.message}.{way_on}"
            )
        sha256, forced = route.sha256, route.overridden
    device.set(name, pinned=sha256, is_pin_forced=wanted.force, is_held=False)
    _forget_failures(device, name)
    detail = {"partition": name, "sha256": sha256, "was": at.pinned, "builds": builds}
    record(tx, "device.pinned", device.name, **detail, force=wanted.force, overridden=forced)


def unpin(device: LockedDevice, partition: str | None) -> None:
    if partition and partition not in device.partitions:
        raise NotFound(
            f"{device.name} has no partition {partition}. Leave it out to unpin them all."
        )
    for name, state in list(device.partitions.items()):
        if partition in (None, name) and (sha256 := state.situation.pinned):
            _require_own_pin(device, name)
            device.set(name, pinned=None, is_pin_forced=False, is_held=False)
            _forget_failures(device, name)
            record(device.tx, "device.unpinned", device.name, partition=name, sha256=sha256)


def place_early_pins(device: LockedDevice, is_first_status: bool) -> None:
    """A pin from before the device's first status goes to the partition where its model belongs.

    The operator has not seen which product the device claims to be. Unless that is beyond doubt,
    the pin waits for them.
    """
    if early := device.partitions.get(_UNNAMED):
        first = device.partitions[device.present[0]].situation
        version = version_with_hash(device.tx, early.situation.pinned)
        name = version and device.lookups.partition_of_model(version.model, None, first)
        if isinstance(name, str) and not device.partitions[name].situation.pinned:
            pinned, is_forced = early.situation.pinned, early.situation.is_pin_forced
            device.set(name, pinned=pinned, is_pin_forced=is_forced)
            device.set(name, is_held=early.situation.is_held or _is_in_doubt(device, name, False))
            _choose_build(device, name, _UNNAMED)
        if version is None or isinstance(name, str):
            device.remove_partition(_UNNAMED)
    for name in device.present if is_first_status else ():
        at = device.partitions[name].situation
        if at.pinned and not at.is_held and not early:
            device.set(name, is_held=_is_in_doubt(device, name, True))
        if at.pinned:
            _choose_build(device, name, name)


def _choose_build(device: LockedDevice, name: str, pinned_as: str) -> None:
    """The best that it can run, of the builds that the version had when the operator pinned it."""
    at = device.partitions[name].situation
    query = (
        select(EventRow)
        .filter_by(action="device.pinned", subject=device.name)
        .order_by(EventRow.id.desc())
    )
    query = query.where(EventRow.detail["partition"].as_string() == pinned_as)
    event = device.tx.session.scalar(query.limit(1))
    builds = tuple(event.detail.get("builds", ())) if event else ()
    if len(builds) < 2 or at.pinned not in builds:
        return
    if at.active in builds:
        device.set(name, pinned=at.active)
        return
    route = device.lookups.route(at, WantedVersion(builds, force=at.is_pin_forced))
    if isinstance(route, Route):
        device.set(name, pinned=route.sha256)


def _is_in_doubt(device: LockedDevice, name: str, is_named: bool) -> bool:
    tx, product = device.tx, device.row["product"]
    version = version_with_hash(tx, device.partitions[name].situation.pinned)
    shipped = shipped_to(tx, version.model) if version else set()
    usual = {partition for other, partition in shipped if other == product}
    if usual and not is_named and name not in usual:
        return True
    if usual or device.row["attributes"].get("product"):
        return False
    others = select(DeviceRow.id).where(DeviceRow.product != product).limit(1)
    return bool(shipped) or tx.session.scalar(others) is not None


def _partition_to_pin(device: LockedDevice, wanted: Pin) -> str:
    if not device.present:
        name = wanted.partition or _UNNAMED
        if name not in device.partitions:
            device.add_partition(name)
        return name
    first = device.partitions[device.present[0]].situation
    chosen = device.lookups.partition_of_model(wanted.model, wanted.partition or None, first)
    if isinstance(chosen, Obstacle):
        refusal = NotFound if chosen.code == "partition" else ServiceError
        raise refusal(f"on {device.name}, {chosen.message}.")
    return chosen


def _require_own_pin(device: LockedDevice, name: str) -> None:
    pinned = device.partitions[name].situation.pinned
    if pinned and visible_version(device.tx, pinned) is None:
        device.tx.reach.require_all_models("lift another model's pin")


def _forget_failures(device: LockedDevice, name: str) -> None:
    failures = update(AttemptRow).filter_by(partition_id=device.partitions[name].id, cause="pin")
    failures = failures.where(AttemptRow.state.in_(FAILED)).values(counts=False, retry=None)
    device.tx.session.execute(failures)
