"""Importing and exporting the whole list of devices."""

import codecs
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain
from typing import Any

from sqlalchemy import and_, func, insert, select, true

from blobtool.api.devices import Imported, NewDevice
from service.audit.events import record
from service.core.context import Context, Transaction
from service.fleet.labels import labels_for, labels_of
from service.fleet.spreadsheet import FIXED_COLUMNS, Sheet, format_rows, heading_of
from service.fleet.tables import DeviceRow, PartitionRow

_BATCH = 2000


def import_devices(context: Context, actor: str, data: bytes) -> Imported:
    """All rows or none. A column that the file lacks is left as it is on each device."""
    sheet = Sheet(data)
    devices = sorted(sheet.devices(), key=lambda device: device.name)
    counts = Counter(created=0, updated=0, unchanged=0)
    with context.writing(actor) as tx:
        for start in range(0, len(devices), _BATCH):
            _import_batch(tx, devices[start : start + _BATCH], sheet.has_tags, counts)
        record(tx, "device.imported", "devices", **counts)
    return Imported(**counts)


def _import_batch(
    tx: Transaction, batch: list[NewDevice], has_tags: bool, counts: Counter[str]
) -> None:
    query = select(DeviceRow).where(DeviceRow.name.in_([device.name for device in batch]))
    known = {row.name: row for row in tx.session.scalars(query.with_for_update(key_share=True))}
    fresh = []
    for device in batch:
        if row := known.get(device.name):
            counts["updated" if _update(row, device, has_tags) else "unchanged"] += 1
            continue
        attributes = _filled(device.attributes)
        facts = {"name": device.name, "tags": device.tags, "attributes": attributes}
        fresh.append(facts | {"labels": labels_of(device.tags, attributes), "created_at": tx.now})
    if fresh:
        tx.session.execute(insert(DeviceRow), fresh)
    counts["created"] += len(fresh)
    tx.session.flush()


def _update(row: DeviceRow, device: NewDevice, has_tags: bool) -> bool:
    wanted = device.tags if has_tags else row.tags, _filled(row.attributes | device.attributes)
    if wanted == (row.tags, row.attributes):
        return False
    row.tags, row.attributes = wanted
    row.labels = labels_for(row)
    return True


def _filled(attributes: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in attributes.items() if value}


def export_devices(context: Context) -> Iterator[bytes]:
    """The mark at the start makes Excel read it as UTF-8."""
    with context.reading() as tx:
        keys = _attribute_keys(tx)
    header = codecs.BOM_UTF8 + format_rows([[*FIXED_COLUMNS, *map(heading_of, keys)]])
    return chain([header], _batches(context, keys))


def _attribute_keys(tx: Transaction) -> list[str]:
    pairs = func.json_each(DeviceRow.attributes).table_valued("key")
    query = select(pairs.c.key).select_from(DeviceRow).join(pairs, true()).distinct()
    return sorted(tx.session.scalars(query))


def _batches(context: Context, keys: list[str]) -> Iterator[bytes]:
    first = and_(PartitionRow.device_id == DeviceRow.id, PartitionRow.position == 0)
    query = select(DeviceRow.__table__, PartitionRow.active).outerjoin(PartitionRow, first)
    query, after = query.order_by(DeviceRow.name).limit(_BATCH), ""
    while True:
        with context.reading() as tx:
            rows = tx.session.execute(query.where(DeviceRow.name > after)).all()
        if not rows:
            return
        yield format_rows(_cells(row, keys) for row in rows)
        after = rows[-1].name


def _cells(row: Any, keys: list[str]) -> list[str]:
    seen = row.last_seen and datetime.fromtimestamp(row.last_seen, UTC).isoformat(
        timespec="seconds"
    )
    fixed = row.name, ";".join(row.tags), row.product, row.gateway, row.active, seen
    revoked = "yes" if row.revoked else "no"
    return [
        *(cell or "" for cell in fixed),
        revoked,
        *(row.attributes.get(key, "") for key in keys),
    ]
