"""Devices and their updates as lines for a terminal."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from blobtool.cli.remote import Answer
from blobtool.cli.tables import facts, listing, short

if TYPE_CHECKING:
    from blobtool.api.devices import Attempt, Device, DeviceDetail, PartitionState


def device_listing(devices: Iterable["Device"], limit: int) -> Answer:
    def row(device: "Device") -> list[object]:
        running = [short(place.active) for place in device.partitions] or None
        remarks = ["revoked"] * device.revoked
        remarks += [remark for place in device.partitions for remark in _remarks(place)]
        return [device.name, device.product, running, device.last_seen, device.tags, remarks]

    headings = "name, product, runs, last seen, tags, remarks"
    return listing(devices, headings, row, "There is no such device.", limit)


def attempt_listing(attempts: Iterable["Attempt"], limit: int) -> Answer:
    def row(a: "Attempt") -> list[object]:
        cause = f"{a.cause} {a.rollout}" if a.rollout else a.cause
        step = f"{short(a.old) or 'empty'} -> {short(a.new)}" if a.action == "install" else a.action
        return [a.updated_at, a.device, cause, step, a.kind, a.size, a.state, a.error or ""]

    headings = "time, device, cause, versions, kind, bytes, state, error"
    return listing(attempts, headings, row, "There is no such update.", limit)


def device_lines(device: "DeviceDetail") -> Iterator[str]:
    yield from facts(
        {
            "name": device.name + " (revoked)" * device.revoked,
            "product": device.product,
            "runtime": device.abilities and device.abilities.runtime,
            "gateway": device.gateway,
            "last seen": device.last_seen or "never",
            "tags": device.tags,
            "attributes": device.reported | device.attributes,
        }
    )
    for place in device.partitions:
        yield f"partition {place.name or '(its first)'}"
        last = place.last_attempt
        what = last and (f"to {short(last.new)}" if last.action == "install" else last.action)
        outcome = last and f"{last.state}, {what}"
        about: dict[str, object] = {"runs": place.active or "nothing", "on trial": place.trial}
        about |= {"pinned to": place.pinned, "blocked": place.blocked, "last update": outcome}
        yield from (f"  {line}" for line in facts(about | {"error": last and last.error}))


def _remarks(place: "PartitionState") -> Iterator[str]:
    if place.pinned:
        yield "pinned" if place.pinned == place.active else f"pinned to {short(place.pinned)}"
    if place.blocked:
        yield "blocked"
    if place.last_attempt and place.last_attempt.state not in ("confirmed", "cancelled"):
        yield place.last_attempt.state
