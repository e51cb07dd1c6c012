"""What the pages need to know of versions: what a hash stands for, and which a form offers."""

from sqlalchemy import select

from service.core.context import Transaction
from service.fleet.rules.situation import key_of_subject
from service.fleet.tables import RolloutRow
from service.registry.releases import order_subject
from service.registry.tables import VersionRow

_MOST_OFFERED = 300


def names_of(tx: Transaction, sha256: str | None, model: str | None = None) -> list[VersionRow]:
    """One file may be a version of several models. If `model` does not settle which is meant,
    these are all that are in use."""
    query = select(VersionRow).filter_by(sha256=sha256).where(tx.reach.has_model(VersionRow.model))
    rows = list(tx.session.scalars(query.order_by(VersionRow.id)))
    return [r for r in rows if r.model == model] or [r for r in rows if not r.retired] or rows


def order_in(sha256: str) -> str | None:
    """An order to clear a partition or retire a key has a hash that is no version's."""
    if sha256 == order_subject():
        return "cleared"
    key = key_of_subject(sha256)
    return f"key {key} retired" if sha256 == order_subject(key) else None


def rolled_back_builds(tx: Transaction) -> dict[str, int]:
    """The builds whose newest rollout was rolled back, each with that rollout."""
    query = select(RolloutRow.id, RolloutRow.state, RolloutRow.builds).order_by(RolloutRow.id)
    newest = {sha256: row for row in tx.session.execute(query) for sha256 in row.builds}
    return {sha256: row.id for sha256, row in newest.items() if row.state == "rolled_back"}


def usable_builds(tx: Transaction, model: str | None = None) -> list[VersionRow]:
    """Newest first. Publishers' versions go before the many that devices may train."""
    query = select(VersionRow).where(~VersionRow.retired, tx.reach.has_model(VersionRow.model))
    if model:
        query = query.where(VersionRow.model == model)
    query = query.order_by(VersionRow.origin == "device", VersionRow.id.desc())
    return list(tx.session.scalars(query.limit(_MOST_OFFERED)))


def usable_versions(
    tx: Transaction, model: str | None = None, chosen: str = ""
) -> dict[str, list[VersionRow]]:
    """By model, one build of each. The option `chosen`, MODEL/HASH, is always among them."""
    name, _, sha256 = chosen.partition("/")
    rows = usable_builds(tx, model)
    if sha256.isalnum():
        rows += [row for row in names_of(tx, sha256, name) if not row.retired]
    shown = {}
    for row in sorted(rows, key=lambda row: (row.sha256 == sha256, not row.variant, -row.id)):
        shown[row.model, row.origin == "device", -row.number] = row
    grouped: dict[str, list[VersionRow]] = {}
    for _, row in sorted(shown.items()):
        grouped.setdefault(row.model, []).append(row)
    return grouped
