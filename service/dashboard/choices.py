"""The versions that a form offers."""

from sqlalchemy import select

from service.core.context import Transaction
from service.registry.lookup import version_with_hash
from service.registry.tables import VersionRow

_MOST = 300


def usable_versions(
    tx: Transaction, model: str | None = None, also: str | None = None
) -> dict[str, list[VersionRow]]:
    """By model, newest first. Publishers' versions go before the many that devices may train."""
    query = select(VersionRow).where(~VersionRow.retired)
    if model:
        query = query.where(VersionRow.model == model)
    query = query.order_by(VersionRow.origin == "device", VersionRow.id.desc())
    rows = list(tx.session.scalars(query.limit(_MOST)))
    if also and (row := version_with_hash(tx, also)) and row not in rows:
        rows.append(row)
    grouped: dict[str, list[VersionRow]] = {}
    for row in rows:
        grouped.setdefault(row.model, []).append(row)
    return grouped
