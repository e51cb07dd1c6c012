"""Abilities are stored in two parts: what the firmware fixes, and what each update changes."""

import hashlib
import json
from typing import Any

from sqlalchemy import select

from blobtool.release import Abilities, Partition
from service.core.context import Transaction
from service.fleet.tables import DeviceRow, FirmwareRow

_STATE = {"pending", "spare", "updating", "last_failure"}
_CHANGING = _STATE | {"active", "trial", "floor", "floors"}
_OTHER_KEYS = ""


def build_id_of(tx: Transaction, abilities: Abilities) -> int:
    text = abilities.model_dump_json(exclude={"partitions": {"__all__": _CHANGING}})
    digest = hashlib.sha256(text.encode()).hexdigest()
    query = select(FirmwareRow.id).where(FirmwareRow.digest == digest)
    if build_id := tx.session.scalar(query):
        return build_id
    insert = tx.context.database.insert(FirmwareRow).on_conflict_do_nothing()
    tx.session.execute(insert.values(digest=digest, abilities=text))
    return tx.session.scalars(query).one()


def load_build(tx: Transaction, build_id: int) -> Abilities:
    return Abilities.model_validate_json(tx.session.get_one(FirmwareRow, build_id).abilities)


def state_of(partition: Partition) -> dict[str, Any]:
    return partition.model_dump(mode="json", include=_STATE, exclude_defaults=True)


def floors_of(partition: Partition) -> str:
    return encode_floors({_OTHER_KEYS: partition.floor, **partition.floors})


def encode_floors(floors: dict[str, int]) -> str:
    return json.dumps(floors, sort_keys=True, separators=(",", ":"))


def with_floors(build: Abilities, name: str, floors: str) -> Abilities:
    partition = build.partition(name).model_copy(update=_floor_fields(floors))
    return build.model_copy(update={"partitions": (partition,)})


def abilities_of(tx: Transaction, device: DeviceRow) -> Abilities | None:
    """The two parts together again."""
    if device.build_id is None:
        return None
    whole = load_build(tx, device.build_id).model_dump()
    for fields, row in zip(whole["partitions"], device.partitions, strict=False):
        fields.update(row.state, active=row.active, trial=row.trial, **_floor_fields(row.floors))
    return Abilities.model_validate(whole)


def _floor_fields(floors: str) -> dict[str, Any]:
    by_key = json.loads(floors)
    return {"floor": by_key.pop(_OTHER_KEYS, 0), "floors": by_key}
