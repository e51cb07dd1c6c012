"""Devices and their updates as lines for a terminal."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from blobtool.cli.remote import Answer
from blobtool.cli.tables import facts, labelled, listing, short

if TYPE_CHECKING:
    from blobtool.api.devices import Attempt, Device, DeviceDetail, PartitionState


def device_listing(devices: Iterable["Device"], limit: int) -> Answer:
    def row(device: "Device") -> list[object]:
        running = [_brief(device, partition.active) for partition in device.partitions] or None
        remarks = ["revoked"] * device.revoked
        remarks += [
            remark for partition in device.partitions for remark in _remarks(device, partition)
        ]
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
    for partition in device.partitions:
        yield f"partition {partition.name or '(its first)'}"
        last = partition.last_attempt
        what = last and (
            f"to {_brief(device, last.new)}" if last.action == "install" else last.action
        )
        outcome = last and f"{last.state}, {what}"
        about: dict[str, object] = {
            "runs": _whole(device, partition.active) or "nothing",
            "on trial": _whole(device, partition.trial),
        }
        about |= {
            "pinned to": _whole(device, partition.pinned),
            "blocked": partition.blocked,
            "last update": outcome,
        }
        yield from (f"  {line}" for line in facts(about | {"error": last and last.error}))


def after_unpinning(device: "Device", partition: "PartitionState") -> str:
    """What happens next to a partition that follows the rollouts again."""
    subject = "It" if len(device.partitions) == 1 else f"Its partition {partition.name}"
    if (due := partition.due) is None:
        fate = f"stays on {_brief(device, partition.active)}" if partition.active else "stays empty"
    elif due.cause == "rollback":
        why = f", because rollout {due.rollout} was rolled back" if due.rollout else ""
        fate = f"goes back to {_brief(device, due.sha256)}{why}"
    else:
        change = f"gets {_brief(device, due.sha256)}" if due.sha256 else "is cleared"
        fate = f"{change} when rollout {due.rollout} reaches it"
    blocked = f". It is blocked: {partition.blocked.rstrip('.')}" if partition.blocked else ""
    return f"{subject} {fate}{blocked}"


def _brief(device: "Device", sha256: str | None) -> str | None:
    return labelled(short(sha256), device.version_labels.get(sha256 or ""))


def _whole(device: "Device", sha256: str | None) -> str | None:
    return labelled(sha256, device.version_labels.get(sha256 or ""))


def _remarks(device: "Device", partition: "PartitionState") -> Iterator[str]:
    if partition.pinned:
        yield (
            "pinned"
            if partition.pinned == partition.active
            else f"pinned to {_brief(device, partition.pinned)}"
        )
    if partition.blocked:
        yield "blocked"
    if partition.last_attempt and partition.last_attempt.state not in ("confirmed", "cancelled"):
        yield partition.last_attempt.state
