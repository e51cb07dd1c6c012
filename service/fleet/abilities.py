"""Abilities are stored in two parts: what the firmware fixes, and what each update changes."""

import hashlib
import json
from typing import Any

from sqlalchemy import bindparam, func, select

from blobtool.release import Abilities
from service.core.context import Transaction
from service.fleet.rules.situation import ABSENT, OTHER_KEYS, Situation
from service.fleet.rules.statuses import DETAILS
from service.fleet.tables import DeviceRow, FirmwareRow

_CHANGING = DETAILS | {"active", "trial", "floor", "floors"}
_BY_DIGEST = select(FirmwareRow.id).where(FirmwareRow.digest == bindparam("digest"))
_ID_DIGITS = 15


def firmware_text(abilities: Abilities) -> str:
    # The gate tells by `spare` that one slot holds a copy of the built-in model, and must stage.
    changing = {
        index: _CHANGING - {"spare"}
        if p.slots == 1 and p.spare and p.spare == p.builtin
        else _CHANGING
        for index, p in enumerate(abilities.partitions)
    }
    return abilities.model_dump_json(exclude={"partitions": changing})


def is_same_firmware(one: Abilities, other: Abilities) -> bool:
    """What is said of the running model is stored with the firmware, and is no part of it."""
    passing = {"partitions": {"__all__": _CHANGING | {"running_io", "running_accelerator"}}}
    return one.model_dump(exclude=passing) == other.model_dump(exclude=passing)


def firmware_id_of(tx: Transaction, text: str) -> int:
    """A new id comes from the content, so a process may remember it even if `tx` is undone."""
    digest = hashlib.sha256(text.encode()).hexdigest()
    if known := tx.session.connection().scalar(_BY_DIGEST, {"digest": digest}):
        return int(known)
    number = int(digest[:_ID_DIGITS], 16)
    insert = tx.context.database.insert(FirmwareRow).on_conflict_do_nothing()
    tx.session.execute(insert.values(id=number, digest=digest, abilities=text))
    return number


def load_firmware(tx: Transaction, firmware_id: int) -> Abilities:
    return Abilities.model_validate_json(tx.session.get_one(FirmwareRow, firmware_id).abilities)


def abilities_in(firmware: Abilities, situation: Situation) -> Abilities:
    """The device as the gate should see it: with this one partition, as it is now."""
    changes = {"active": situation.active, **_floor_fields(situation.floors)}
    partition = firmware.partition(situation.name).model_copy(update=changes)
    return firmware.model_copy(update={"partitions": (partition,)})


def abilities_of(tx: Transaction, device: DeviceRow) -> Abilities | None:
    """The two parts together again."""
    if device.firmware_id is None:
        return None
    whole = load_firmware(tx, device.firmware_id).model_dump()
    rows = (row for row in device.partitions if row.position != ABSENT)
    for fields, row in zip(whole["partitions"], rows, strict=False):
        fields.update(row.details, active=row.active, trial=row.trial, **_floor_fields(row.floors))
    return Abilities.model_validate(whole)


def encryption_warnings(tx: Transaction, product: str, key_ids: list[str]) -> list[str]:
    """What an admin may not expect, now that these are the product's keys."""
    query = select(DeviceRow.firmware_id, func.count()).filter_by(product=product, revoked=False)
    counts = tx.session.execute(query.group_by(DeviceRow.firmware_id)).all()
    if not counts:
        reported = select(DeviceRow.product).where(DeviceRow.product.is_not(None)).distinct()
        known = ", ".join(map(str, tx.session.scalars(reported.order_by("product").limit(10))))
        return [f"no device reports the product {product}. Those known are: {known or 'none'}."]
    keyless = sum(
        devices
        for firmware, devices in counts
        if firmware and load_firmware(tx, firmware).encryption_key_id not in key_ids
    )
    words = f"{keyless:,} of {sum(devices for _, devices in counts):,} devices of {product}"
    return [f"{words} hold none of its keys, and will get no updates."] if keyless else []


def _floor_fields(floors: str) -> dict[str, Any]:
    by_key = json.loads(floors)
    return {"floor": by_key.pop(OTHER_KEYS, 0), "floors": by_key}
