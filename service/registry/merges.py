"""Averaging several children of one base into a new version."""

from sqlalchemy import func, select

from blobtool.api.registry import Merge
from blobtool.training import merge
from service.core.context import Context, Transaction
from service.core.errors import Conflict, ServiceError, TooLarge
from service.core.reach import Actor
from service.registry.intake import Added, Description, add_version, without_self_test
from service.registry.lookup import find_usable, find_version, load_blob
from service.registry.tables import VersionRow

_UPLOADS_IN_MEMORY = 4


def merge_versions(context: Context, actor: Actor, model: str, wanted: Merge) -> Added:
    with context.reading(actor) as tx:
        base = find_version(tx, model, wanted.base)
        children = _named(tx, base, wanted.children) if wanted.children else _newest(tx, base)
    if len(children) * base.size > (
        limit := _UPLOADS_IN_MEMORY * context.settings.max_upload_bytes
    ):
        raise TooLarge(f"these {len(children)} versions are over {limit:,} bytes. Name fewer.")
    samples = _samples(children) if wanted.method == "mean" else None
    numbers = ", ".join(str(row.number) for row in children)
    notes = wanted.notes or f"The {wanted.method} of versions {numbers}."[:10_000]
    about = Description(
        model, wanted.label, notes, origin="merge", samples=sum(samples) if samples else None
    )
    with context.heavy:
        parent = load_blob(context, base.sha256)
        blobs = [load_blob(context, row.sha256) for row in children]
        merged = merge(without_self_test(parent), blobs, samples, wanted.method)
        return add_version(context, actor, merged, parent, about)


def _named(tx: Transaction, base: VersionRow, refs: list[str]) -> list[VersionRow]:
    children = {find_usable(tx, base.model, ref) for ref in refs}
    for row in children:
        if row.parent != base.sha256:
            raise Conflict(
                f"version {row.number} is no child of version {base.number}. Leave it out."
            )
    return sorted(children, key=lambda row: row.number)


def _newest(tx: Transaction, base: VersionRow) -> list[VersionRow]:
    newest = select(func.max(VersionRow.id)).group_by(VersionRow.device)
    newest = newest.filter_by(model=base.model, parent=base.sha256, origin="device", retired=False)
    query = select(VersionRow).where(VersionRow.id.in_(newest)).order_by(VersionRow.number)
    if children := list(tx.session.scalars(query)):
        return children
    raise Conflict(f"no device has uploaded weights for version {base.number}. Name the children.")


def _samples(children: list[VersionRow]) -> list[int] | None:
    """None, for equal shares, if no child has a count."""
    counts = [row.samples for row in children if row.samples]
    if counts and (uncounted := [row.number for row in children if not row.samples]):
        raise ServiceError(
            f"version {uncounted[0]} has no count of samples, and others have. "
            "Leave it out, or merge by median."
        )
    return counts or None
