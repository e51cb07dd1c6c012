"""The facts about a partition that decide which version it should run.

They are kept as plain text and numbers, so that the database can group equal partitions and a
rollout over a million devices is judged a few groups at a time.
"""

import json
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

ABSENT = -1
"""The position of a partition that the device's last status did not list."""
BY_PIN = 0
"""Stands where a rollout's id would, for a version that a pin installed."""
OTHER_KEYS = ""
"""Stands where a key's id would, for the floor of the keys that are not listed."""
_REMEMBERED = 8


class Situation(NamedTuple):
    """The fields are columns of the tables `devices` and `partitions`, where they are explained."""

    firmware_id: int | None
    name: str
    position: int = ABSENT
    peers: str = ""
    active: str | None = None
    floors: str = "{}"
    installed_by: int | None = None
    history: str = ""
    lost_below: int | None = None
    pinned: str | None = None
    is_pin_forced: bool = False
    is_held: bool = False


class EarlierVersion(NamedTuple):
    """A version that the partition ran before."""

    sha256: str
    installed_by: int | None
    """None if there is only the device's word for it."""


@lru_cache(4096)
def read_history(text: str) -> tuple[EarlierVersion, ...]:
    """Newest first. The text starts with the previous version's hash, which SQL relies on."""
    entries = (entry.split(":") for entry in text.split())
    return tuple(EarlierVersion(sha256, int(by) if by else None) for sha256, by in entries)


def write_history(history: Iterable[EarlierVersion]) -> str:
    entries = [f"{sha256}:{'' if by is None else by}" for sha256, by in history]
    return " ".join(entries[:_REMEMBERED])


def write_mapping(mapping: Mapping[str, object]) -> str:
    """For `floors` and `peers`. Equal mappings give equal text."""
    return json.dumps(mapping, sort_keys=True, separators=(",", ":"))


def floor_of(floors: str, key_id: str | None) -> int:
    by_key: dict[str, int] = json.loads(floors)
    return by_key.get(key_id or OTHER_KEYS, by_key.get(OTHER_KEYS, 0))


def with_floor(floors: str, key_id: str | None, sequence: int) -> str:
    if not key_id or sequence <= floor_of(floors, key_id):
        return floors
    return write_mapping(json.loads(floors) | {key_id: sequence})


def key_of_subject(subject: str) -> str:
    """An order to retire a key goes by that key's id, padded to the length of a hash."""
    return subject[:16]
