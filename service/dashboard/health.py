"""How a device is doing, in the words of the fleet's filters, each with its reason."""

from collections.abc import Iterator
from typing import NamedTuple

from blobtool.api.devices import Device
from service.fleet.rules.attempts import FAILED, OPEN


class Health(NamedTuple):
    state: str
    reason: str = ""


def health_of(device: Device, silent_since: float) -> list[Health]:
    """All that apply, so that a device says why it is in each list that has it."""
    if device.revoked:
        return [Health("revoked")]
    return list(dict.fromkeys(_remarks(device, silent_since))) or [Health("healthy")]


def _remarks(device: Device, silent_since: float) -> Iterator[Health]:
    for partition in device.partitions:
        attempt = partition.last_attempt
        state = attempt.state if attempt and attempt.counts else None
        if attempt and state in FAILED:
            yield Health("failing", attempt.error or "it gave no reason")
        elif state == "silent":
            yield Health("stalled", "it has not answered its update")
        elif state in (*OPEN, "retrying"):
            yield Health("updating")
        if partition.blocked:
            yield Health("blocked", partition.blocked)
    if (device.last_seen or device.created_at).timestamp() < silent_since:
        yield Health("silent")
    if device.product is None:
        yield Health("unreported")
