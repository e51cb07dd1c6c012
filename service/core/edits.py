"""Edits that two people make at once.

An edit comes with what its author had read. Only what they changed is applied to the present
value, so other people's changes stay. It is a conflict only if both changed one thing, differently.
"""

from collections.abc import Mapping
from typing import Any

from service.core.errors import Conflict


class EditConflict(Conflict):
    """`merged` is the whole result had the edit won, and `fields` are those in dispute."""

    def __init__(self, fields: list[str], merged: dict[str, Any]) -> None:
        super().__init__(
            f"somebody else has changed the {' and '.join(fields)} since you read it, so nothing "
            "was saved. Read it again, then repeat your change."
        )
        self.fields, self.merged = fields, merged


def changes_in(
    asked: Mapping[str, Any], was: Mapping[str, Any], present: Mapping[str, Any]
) -> dict[str, Any]:
    """The fields that really change. One that `was` leaves out is simply replaced."""
    merged, disputed = dict(present), []
    for name, mine in asked.items():
        merged[name], is_disputed = _merge(was.get(name, present[name]), mine, present[name])
        disputed += [name] * is_disputed
    if disputed:
        raise EditConflict(disputed, merged)
    return {name: value for name, value in merged.items() if value != present[name]}


def _merge(was: Any, mine: Any, theirs: Any) -> tuple[Any, bool]:
    """Lists are sets, such as tags. Mappings are merged key by key."""
    if isinstance(mine, list):
        added, removed = {*mine} - {*was}, {*was} - {*mine}
        return sorted({*theirs, *added} - removed), False
    if isinstance(mine, dict):
        keys = theirs | mine
        each = {key: _merge(was.get(key), mine.get(key), theirs.get(key)) for key in keys}
        kept = {key: value for key, (value, _) in each.items() if value is not None}
        return kept, any(is_disputed for _, is_disputed in each.values())
    return (theirs, False) if mine == was else (mine, theirs not in (was, mine))
