"""Changes to what is said about a version: its label, notes and metrics."""

from typing import Any

from blobtool.api.registry import VersionChange, VersionNotes
from service.audit.events import record
from service.core.context import Transaction
from service.core.edits import changes_in
from service.registry.tables import VersionRow

EDITABLE = "label", "notes", "metrics"


def changes_to(row: VersionRow, change: VersionChange) -> dict[str, Any]:
    """The fields that really change. An edit that collides with another is refused."""
    present = {name: getattr(row, name) for name in EDITABLE}
    return changes_in(_given(change), _given(change.was), present)


def record_changes(tx: Transaction, row: VersionRow, was: dict[str, Any]) -> None:
    """`was` has the old values of the fields that may have changed."""
    changed = {name: getattr(row, name) for name in was if getattr(row, name) != was[name]}
    if was := {name: was[name] for name in changed}:
        detail = {"sha256": row.sha256, "fields": sorted(changed), **changed, "was": was}
        record(tx, "version.changed", row.model, **detail)


def _given(said: VersionNotes | None) -> dict[str, Any]:
    """A null label means no label. Other fields that are null are not given."""
    given = said.model_dump(include={*EDITABLE}, exclude_unset=True) if said else {}
    return {name: value for name, value in given.items() if value is not None or name == "label"}
