"""Asking for patches. The table's unique key is what makes each one only once."""

from dataclasses import asdict

from sqlalchemy import select

from blobtool.delta import Profile
from blobtool.release import Needs
from service.core.context import Transaction
from service.core.jobs import new_job_id
from service.registry.tables import DeltaRow

_NPU_CODEC = 2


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


def profile_for(device: Profile, needs: Needs) -> Profile:
    """Devices that can do more than the encoder asks of them all share one patch."""
    best = Profile()
    has_npu_streams = (needs.accelerator or "").startswith("ethos-u")
    codec = min(device.codec, _NPU_CODEC if has_npu_streams else best.codec)
    return Profile(codec, min(device.memory, best.memory), device.window)


def _key(base: str, result: str, profile: Profile) -> dict[str, object]:
    return {"result": result, "base": base, **asdict(profile)}
