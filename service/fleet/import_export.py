"""Importing and exporting the whole list of devices."""

import codecs
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain
from typing import Any

from sqlalchemy import ColumnElement, and_, func, insert, select, text, true

from blobtool.api.devices import Imported, NewDevice
from service.audit.events import record
from service.core.context import Context, Transaction
from service.core.errors import Unavailable
from service.core.reach import Actor
from service.fleet.labels import labels_for, labels_of
from service.fleet.spreadsheet import FIXED_COLUMNS, Sheet, format_rows, heading_of
from service.fleet.tables import DeviceRow, PartitionRow
from service.fleet.token_limits import devices_in_reach

_EXPORT_BATCH = 2000
IMPORT_BATCH = 250
_ANALYZE_AT = {IMPORT_BATCH * 4**power for power in range(1, 4)}
"""Until it learns that the table has grown, PostgreSQL reads all of it for every batch."""


def import_devices(context: Context, actor: Actor, data: bytes) -> Imported:
    """Check the whole file, then write it in short transactions, so that devices get their turn.

    A column that the file lacks is left as it is on each device.
    """
    with context.reading(actor) as tx:
        tx.reach.require_all("import devices")
    sheet = Sheet(data)
    devices = sorted(sheet.devices(), key=lambda device: device.name)
    counts = Counter(created=0, updated=0, unchanged=0)
    starts = range(0, len(devices) or 1, IMPORT_BATCH)
    for start in starts:
        batch = devices[start : start + IMPORT_BATCH]
        try:
            fresh, changed = _sort_out(context, sheet, batch)
            counts.update(created=len(fresh), updated=len(changed))
            counts["unchanged"] += len(batch) - len(fresh) - len(changed)
            with context.writing(actor) as tx:
                _write(tx, sheet, fresh + changed)
                if fresh and start in _ANALYZE_AT and not context.database.is_sqlite:
                    tx.session.execute(text("ANALYZE devices"))
                if start == starts[-1]:
                    record(tx, "device.imported", "devices", **counts)
                elif start == 0:  # The log must also explain an import that is cut short.
                    record(tx, "device.import_started", "devices", rows=len(devices))
        except Unavailable as outage:
            raise Unavailable(
                f"after {start} of {len(devices)} devices were imported, {outage} "
                "Importing the same file again does the rest."
            ) from outage
    return Imported(**counts)


def _sort_out(
    context: Context, sheet: Sheet, batch: list[NewDevice]
) -> tuple[list[NewDevice], list[NewDevice]]:
    """The devices that are new, and those that change. It holds no lock."""
    query = select(DeviceRow.name, DeviceRow.tags, DeviceRow.attributes)
    with context.reading() as tx:
        rows = tx.session.execute(query.where(DeviceRow.name.in_(d.name for d in batch)))
        known = {name: (tags, attributes) for name, tags, attributes in rows}
    fresh = [device for device in batch if device.name not in known]
    changed = [d for d in batch if (now := known.get(d.name)) and sheet.applied(d, *now) != now]
    return fresh, changed


def _write(tx: Transaction, sheet: Sheet, devices: list[NewDevice]) -> None:
    unseen = {device.name: device for device in devices}
    query = select(DeviceRow).where(DeviceRow.name.in_(list(unseen))).order_by(DeviceRow.id)
    for row in tx.session.scalars(query.with_for_update(key_share=True)):
        row.tags, row.attributes = sheet.applied(unseen.pop(row.name), row.tags, row.attributes)
        row.labels = labels_for(row)
    fresh = [
        dict(device, labels=labels_of(device.tags, device.attributes), created_at=tx.now)
        for device in unseen.values()
    ]
    if fresh:
        tx.session.execute(insert(DeviceRow), fresh)


def export_devices(context: Context, actor: Actor) -> Iterator[bytes]:
    """The mark at the start makes Excel read it as UTF-8."""
    with context.reading(actor) as tx:
        keys, in_reach = _attribute_keys(tx), devices_in_reach(tx)
    header = codecs.BOM_UTF8 + format_rows([[*FIXED_COLUMNS, *map(heading_of, keys)]])
    return chain([header], _batches(context, keys, in_reach))


def _attribute_keys(tx: Transaction) -> list[str]:
    pairs = func.json_each(DeviceRow.attributes).table_valued("key")
    query = select(pairs.c.key).select_from(DeviceRow).join(pairs, true()).distinct()
    return sorted(tx.session.scalars(query.where(devices_in_reach(tx))))


def _batches(context: Context, keys: list[str], which: ColumnElement[bool]) -> Iterator[bytes]:
    first = and_(PartitionRow.device_id == DeviceRow.id, PartitionRow.position == 0)
    query = select(DeviceRow.__table__, PartitionRow.active).outerjoin(PartitionRow, first)
    query, after = query.where(which).order_by(DeviceRow.name).limit(_EXPORT_BATCH), ""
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
