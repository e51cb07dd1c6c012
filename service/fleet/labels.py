"""Matching devices to targets, in Python for one device and in SQL for all.

A device's labels are its tags and its `key=value` attributes, each between two newlines. Neither
can hold a newline and a tag cannot hold `=`, so a condition is a search for a substring.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, and_, func, or_, true

from blobtool.api.rollouts import Target
from service.fleet.tables import DeviceRow


def labels_of(tags: Iterable[str], attributes: Mapping[str, str]) -> str:
    return "\n".join(["", *tags, *(f"{key}={value}" for key, value in attributes.items()), ""])


def labels_from(device: Mapping[str, Any]) -> str:
    """An operator's word beats the device's own, and neither can rename its product or gateway."""
    facts = {key: device[key] for key in ("product", "gateway")}
    claimed = {key: value for key, value in device["reported"].items() if key not in facts}
    known = {key: value.replace("\n", " ") for key, value in facts.items() if value}
    return labels_of(device["tags"], claimed | device["attributes"] | known)


def labels_for(device: DeviceRow) -> str:
    names = "product", "gateway", "reported", "attributes", "tags"
    return labels_from({name: getattr(device, name) for name in names})


class TargetMatcher(NamedTuple):
    every: tuple[str, ...]
    some: tuple[str, ...]
    none: tuple[str, ...]

    @classmethod
    def of(cls, target: Target) -> "TargetMatcher":
        pairs = (f"{key}={value}" for key, value in target.attributes.items())
        groups = [*target.tags, *pairs], target.any_tags, target.exclude_tags
        return cls(*(tuple(f"\n{label}\n" for label in sorted(group)) for group in groups))

    def matches(self, labels: str) -> bool:
        return (
            all(label in labels for label in self.every)
            and (not self.some or any(label in labels for label in self.some))
            and not any(label in labels for label in self.none)
        )

    def condition(self, is_sqlite: bool) -> ColumnElement[bool]:
        # LIKE would ignore case in SQLite.
        find = func.instr if is_sqlite else func.strpos
        some = [find(DeviceRow.labels, label) > 0 for label in self.some]
        return and_(
            or_(*some) if some else true(),
            *(find(DeviceRow.labels, label) > 0 for label in self.every),
            *(find(DeviceRow.labels, label) == 0 for label in self.none),
        )
