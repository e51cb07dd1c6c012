"""Reading about devices: one, a page of them, or the whole fleet."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import ColumnElement, Select, and_, func, or_, select
from sqlalchemy.orm import selectinload

from blobtool.api.common import Page
from blobtool.api.devices import (
    Attempt,
    Device,
    DeviceDetail,
    Fleet,
    Held,
    PartitionState,
    VersionInField,
)
from blobtool.api.rollouts import Target
from service.core.context import Transaction
from service.core.errors import NotFound
from service.core.paging import Paging, page_of, view
from service.fleet.abilities import abilities_of
from service.fleet.attempt_views import attempts_by_id, attempts_page
from service.fleet.catalog import Lookups, catalog_of
from service.fleet.labels import Matcher
from service.fleet.rules.attempts import FAILED
from service.fleet.rules.goals import why_blocked
from service.fleet.rules.situation import ABSENT, Situation
from service.fleet.tables import AttemptRow, DeviceRow, PartitionRow, RolloutRow
from service.fleet.uptime import moment
from service.registry.lookup import version_with_hash

MAX_VERSIONS_SHOWN = 200


@dataclass(frozen=True)
class DeviceFilter:
    search: str | None = None
    """Part of a name, tag or attribute, in any case."""
    tags: list[str] = field(default_factory=list)
    active: str | None = None
    health: str | None = None


def no_such_device(name: str) -> NotFound:
    return NotFound(f"there is no device {name}. Search the devices for its name.")


def get_device(tx: Transaction, name: str) -> DeviceDetail:
    device = _named(tx, name)
    return view(DeviceDetail, _show(tx, [device])[0], abilities=abilities_of(tx, device))


def list_devices(tx: Transaction, paging: Paging, wanted: DeviceFilter) -> Page[Device]:
    query = select(DeviceRow).options(selectinload(DeviceRow.partitions))
    matcher = Matcher.of(Target.model_construct(tags=wanted.tags))
    query = query.where(matcher.condition(tx.context.database.is_sqlite))
    if wanted.search:
        texts = DeviceRow.name, DeviceRow.labels
        query = query.where(or_(*(t.icontains(wanted.search, autoescape=True) for t in texts)))
    if wanted.active:
        query = query.where(DeviceRow.partitions.any(PartitionRow.active == wanted.active))
    if wanted.health:
        is_silent = wanted.health == "silent"
        query = query.where(_is_silent(tx) if is_silent else DeviceRow.id.in_(_failing()))
    return page_of(tx, query, DeviceRow.name, paging, partial(_show, tx))


def device_history(tx: Transaction, name: str, paging: Paging) -> Page[Attempt]:
    ids = [partition.id for partition in _named(tx, name).partitions]
    return attempts_page(tx, select(AttemptRow).where(AttemptRow.partition_id.in_(ids)), paging)


def fleet_summary(tx: Transaction) -> Fleet:
    counts = select(func.count(), func.count().filter(_is_silent(tx))).where(~DeviceRow.revoked)
    devices, silent = tx.session.execute(counts).one()
    failing = select(func.count()).where(~DeviceRow.revoked, DeviceRow.id.in_(_failing()))
    sums = select(func.sum(AttemptRow.size), func.sum(AttemptRow.full_size))
    sent, full = tx.session.execute(sums.where(AttemptRow.state == "confirmed")).one()
    return Fleet(
        devices=devices,
        silent=silent,
        failing=tx.session.scalars(failing).one(),
        versions=_versions_in_field(tx),
        bytes_sent=sent or 0,
        bytes_full=full or 0,
        held=what_is_held(tx),
    )


def what_is_held(tx: Transaction) -> Held:
    query = select(RolloutRow.id, RolloutRow.state).where(RolloutRow.is_held).order_by("id")
    rows = tx.session.execute(query).all()
    pins = select(func.count()).where(PartitionRow.is_held, PartitionRow.pinned.is_not(None))
    return Held(
        rollouts=[row.id for row in rows if row.state != "rolled_back"],
        roll_backs=[row.id for row in rows if row.state == "rolled_back"],
        pins=tx.session.scalars(pins).one(),
    )


def _versions_in_field(tx: Transaction) -> list[VersionInField]:
    query = select(PartitionRow.active, func.count()).join(DeviceRow)
    query = query.where(~DeviceRow.revoked, PartitionRow.position != ABSENT)
    query = query.group_by(PartitionRow.active).order_by(func.count().desc(), PartitionRow.active)
    versions = []
    for sha256, devices in tx.session.execute(query.limit(MAX_VERSIONS_SHOWN)).all():
        known = version_with_hash(tx, sha256)
        facts = {key: getattr(known, key, None) for key in ("model", "number", "label")}
        versions.append(VersionInField(sha256=sha256, devices=devices, **facts))
    return versions


def _named(tx: Transaction, name: str) -> DeviceRow:
    device = tx.session.scalar(select(DeviceRow).where(DeviceRow.name == name))
    if device is None:
        raise no_such_device(name)
    return device


def _is_silent(tx: Transaction) -> ColumnElement[bool]:
    since = tx.now - tx.context.settings.silent_seconds
    return and_(
        ~DeviceRow.revoked, func.coalesce(DeviceRow.last_seen, DeviceRow.created_at) < since
    )


def _failing() -> Select[int]:
    query = select(PartitionRow.device_id).join(
        AttemptRow, AttemptRow.partition_id == PartitionRow.id
    )
    is_last = AttemptRow.id == PartitionRow.attempt_id
    return query.where(
        is_last, AttemptRow.state.in_(FAILED), AttemptRow.retry.is_(None), AttemptRow.counts
    )


def _show(tx: Transaction, devices: Sequence[DeviceRow]) -> list[Device]:
    lookups = Lookups(catalog_of(tx), tx, moment(tx).uptime)
    ids = [row.attempt_id for device in devices for row in device.partitions if row.attempt_id]
    attempts = attempts_by_id(tx, ids)

    def state_of(device: DeviceRow, row: PartitionRow) -> PartitionState:
        facts = (getattr(row, name) for name in Situation._fields[1:])
        goals = lookups.goals(Situation(device.firmware_id, *facts), device.labels).all()
        last = attempts.get(row.attempt_id or 0)
        return view(PartitionState, row, blocked=why_blocked(goals), last_attempt=last)

    return [
        view(Device, device, partitions=[state_of(device, row) for row in _listed(device)])
        for device in devices
    ]


def _listed(device: DeviceRow) -> list[PartitionRow]:
    """A partition that the device no longer reports is shown only for the sake of its pin."""
    present = [row for row in device.partitions if row.position != ABSENT]
    return present + [row for row in device.partitions if row.position == ABSENT and row.pinned]
