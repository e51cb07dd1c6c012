"""Asking for patches. The table's unique key is what makes each one only once."""

from sqlalchemy import select

from blobtool.delta import Profile
from service.core.context import Transaction
from service.core.jobs import new_job_id
from service.registry.lookup import version_with_hash
from service.registry.tables import NO_BASE, DeltaRow


def find_delta(tx: Transaction, base: str, result: str, profile: Profile) -> DeltaRow | None:
    """None if it has not been asked for, or failed so long ago that it is worth another try."""
    row = tx.session.scalar(select(DeltaRow).filter_by(**_key(base, result, profile)))
    return None if row and row.state == "failed" and row.due_at <= tx.now else row


def request_delta(tx: Transaction, base: str, result: str, profile: Profile) -> DeltaRow:
    if row := find_delta(tx, base, result, profile):
        return row
    key = _key(base, result, profile)
    fresh = {"state": "pending", "job": new_job_id(), "due_at": tx.now, "tries": 0}
    insert = tx.context.database.insert(DeltaRow).values(key | fresh)
    tx.session.execute(
        insert.on_conflict_do_update(
            index_elements=key, set_=fresh, where=DeltaRow.state == "failed"
        )
    )
    tx.added_jobs = True
    query = select(DeltaRow).filter_by(**key).execution_options(populate_existing=True)
    return tx.session.scalars(query).one()


def request_best(tx: Transaction, base: str | None, result: str, profile: Profile) -> DeltaRow:
    """The delta from `base`, or the full image if that version is unknown or its delta failed."""
    if base and version_with_hash(tx, base):
        row = request_delta(tx, base, result, profile)
        if row.state != "failed":
            return row
    return request_delta(tx, NO_BASE, result, profile)


def kind_of(row: DeltaRow) -> str:
    return "full" if row.base == NO_BASE else "delta"


def _key(base: str, result: str, profile: Profile) -> dict[str, object]:
    """Devices that can do more than the encoder asks of them all share one patch."""
    best = Profile()
    shape = {"codec": min(profile.codec, best.codec), "memory": min(profile.memory, best.memory)}
    return {"result": result, "base": base, "window": profile.window, **shape}
