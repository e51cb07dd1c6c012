"""Putting right a model that was pushed under the wrong name, or by mistake."""

from sqlalchemy import delete, or_, select, update

from blobtool.api.registry import ModelInfo
from service.audit.events import record
from service.core.context import Transaction
from service.core.errors import Conflict
from service.fleet.rules.phases import UNFINISHED
from service.fleet.tables import AttemptRow, DeviceRow, PartitionRow, RolloutRow
from service.registry.lookup import find_model
from service.registry.tables import DeltaRow, ModelRow, VersionRow
from service.registry.versions import get_model
from service.tokens.tables import TokenRow


def rename_model(tx: Transaction, name: str, new_name: str) -> ModelInfo:
    """Its versions and rollouts follow. Devices know only hashes, so they notice nothing."""
    tx.reach.require_all("rename a model")
    tx.invalidate()
    model, rollouts = find_model(tx, name), _rollouts_of(tx, name)
    if new_name == name:
        return get_model(tx, name)
    if tx.session.get(ModelRow, new_name):
        raise Conflict(f"there is already a model {new_name}. Choose another name.")
    # A rollout may have chosen its partition by the model's name.
    if busy := next((row for row in rollouts if row.state in UNFINISHED), None):
        raise Conflict(f"rollout {busy.id} is shipping {name}. Abort it, or let it finish.")
    tx.add(ModelRow(name=new_name, last_number=model.last_number, created_at=model.created_at))
    tx.session.execute(update(VersionRow).filter_by(model=name).values(model=new_name))
    tx.session.delete(model)
    for row in rollouts:
        row.plan = row.plan | {"model": new_name}
    for token in tx.session.scalars(select(TokenRow)):
        token.models = [new_name if own == name else own for own in token.models]
    record(tx, "model.renamed", new_name, name=new_name, was={"name": name})
    return get_model(tx, new_name)


def remove_model(tx: Transaction, name: str) -> None:
    """Only a model that the fleet has no use for. The next collection frees its files."""
    tx.invalidate()
    model = find_model(tx, name)
    own = set(tx.session.scalars(select(VersionRow.sha256).filter_by(model=name)))
    shared = select(VersionRow.sha256).where(VersionRow.sha256.in_(own), VersionRow.model != name)
    lost = own - set(tx.session.scalars(shared))
    if use := _use_of(tx, name, lost):
        raise Conflict(f"{name} cannot be removed, because {use}. Rename it, or retire versions.")
    tx.session.execute(delete(VersionRow).filter_by(model=name))
    tx.session.execute(delete(DeltaRow).where(DeltaRow.base.in_(lost) | DeltaRow.result.in_(lost)))
    tx.session.delete(model)
    record(tx, "model.removed", name, versions=sorted(own))


def _rollouts_of(tx: Transaction, name: str) -> list[RolloutRow]:
    query = select(RolloutRow).where(RolloutRow.plan["model"].as_string() == name)
    rows = tx.session.scalars(query.order_by(RolloutRow.id).with_for_update())
    return [row for row in rows if row.plan.get("action", "install") == "install"]


def _use_of(tx: Transaction, name: str, hashes: set[str]) -> str | None:
    for row in _rollouts_of(tx, name):
        if row.state != "aborted":
            return f"rollout {row.id} has shipped it"
    devices = select(DeviceRow.name).join(PartitionRow).limit(1)
    held = PartitionRow.active, PartitionRow.trial, PartitionRow.pinned
    if device := tx.session.scalar(devices.where(or_(*(one.in_(hashes) for one in held)))):
        return f"the device {device} runs it or is pinned to it"
    devices = devices.join(AttemptRow, AttemptRow.partition_id == PartitionRow.id)
    if device := tx.session.scalar(devices.where(AttemptRow.old.in_(hashes))):
        return f"the device {device} ran it, and may have to go back to it"
    return None
