"""One word for how a device is doing, and the reason in a line."""

from typing import NamedTuple

from blobtool.api.devices import Device
from service.fleet.rules.attempts import FAILED, OPEN


class Health(NamedTuple):
    state: str
    reason: str = ""


def health_of(device: Device, silent_since: float) -> Health:
    """The first that applies, from what most needs an operator."""
    attempts = [place.last_attempt for place in device.partitions if place.last_attempt]
    if device.revoked:
        return Health("revoked")
    for attempt in attempts:
        if attempt.state in FAILED:
            return Health("failing", attempt.error or "it gave no reason")
    if (device.last_seen or device.created_at).timestamp() < silent_since:
        return Health("silent")
    for place in device.partitions:
        if place.blocked:
            return Health("blocked", place.blocked)
    for attempt in attempts:
        if attempt.state == "silent":
            return Health("stalled", "it has not answered its update")
        if attempt.state in (*OPEN, "retrying"):
            return Health("updating")
    return Health("healthy" if device.last_seen else "new")
