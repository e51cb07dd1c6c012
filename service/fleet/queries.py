"""Reading about devices and their attempts: one device, a page of them, or the whole fleet."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from sqlalchemy import ColumnElement, Select, and_, case, func, or_, select
from sqlalchemy.orm import selectinload

from blobtool.api.common import Page
from blobtool.api.devices import (
    Attempt,
    Device,
    DeviceDetail,
    Due,
    Fleet,
    Held,
    PartitionState,
    VersionInField,
)
from blobtool.api.rollouts import Target
from service.core.context import Transaction
from service.core.errors import NotFound
from service.core.paging import Paging, page_of, view
from service.core.search import has_word, words_of
from service.fleet.abilities import abilities_of
from service.fleet.catalog import Catalog
from service.fleet.clocks import moment
from service.fleet.context import FleetTransaction
from service.fleet.labels import TargetMatcher
from service.fleet.locked_device import ATTEMPT_COLUMNS
from service.fleet.rules import attempts
from service.fleet.rules.attempts import FAILED, OPEN
from service.fleet.rules.goals import Goal, why_blocked
from service.fleet.rules.polls import due_goals, why_given_up
from service.fleet.rules.routes import Route
from service.fleet.rules.situation import ABSENT, Situation
from service.fleet.standings import IS_LISTED, is_blocked
from service.fleet.tables import AttemptRow, DeviceRow, PartitionRow, RolloutRow
from service.fleet.token_limits import devices_in_reach, rollouts_in_reach
from service.registry.lookup import visible_version
from service.registry.tables import VersionRow

MAX_VERSIONS_SHOWN = 200
NO_MODEL = "none"
_DEVICES = func.count(PartitionRow.device_id.distinct())
_BY_VERSION = (
    select(PartitionRow.active, _DEVICES)
    .join(DeviceRow)
    .where(~DeviceRow.revoked, PartitionRow.position != ABSENT)
    .group_by(PartitionRow.active)
)


@dataclass(frozen=True)
class DeviceFilter:
    search: str | None = None
    """Words in any case, each a part of its name, a tag, an attribute or its model's name."""
    tags: list[str] = field(default_factory=list)
    active: str | None = None
    """A hash, or NO_MODEL."""
    health: str | None = None
    pinned: str | None = None


def no_such_device(name: str) -> NotFound:
    return NotFound(f"there is no device {name}. Search the devices for its name.")


def get_device(tx: FleetTransaction, name: str) -> DeviceDetail:
    device = device_named(tx, name)
    return view(DeviceDetail, _show(tx, [device])[0], abilities=abilities_of(tx, device))


def list_devices(tx: FleetTransaction, paging: Paging, wanted: DeviceFilter) -> Page[Device]:
    return devices_page(tx, select(DeviceRow).where(matching(tx, wanted)), paging)


def devices_page(tx: FleetTransaction, query: Select[DeviceRow], paging: Paging) -> Page[Device]:
    query = query.where(devices_in_reach(tx)).options(selectinload(DeviceRow.partitions))
    return page_of(tx, query, DeviceRow.name, paging, partial(_show, tx))


def matching(tx: FleetTransaction, wanted: DeviceFilter) -> ColumnElement[bool]:
    """Counts and lists both use it, so that they agree."""
    matcher = TargetMatcher.of(Target.model_construct(tags=wanted.tags))
    conditions = [matcher.condition(tx.context.database.is_sqlite)]
    conditions += [_is_found_by(tx, word) for word in words_of(wanted.search)]
    if wanted.active:
        runs = PartitionRow.active == (None if wanted.active == NO_MODEL else wanted.active)
        conditions.append(DeviceRow.partitions.any(runs & (PartitionRow.position != ABSENT)))
    if wanted.pinned:
        conditions.append(DeviceRow.partitions.any(PartitionRow.pinned == wanted.pinned))
    if wanted.health:
        conditions.append(_has_health(tx, wanted.health))
    return and_(devices_in_reach(tx), *conditions)


def devices_running(tx: Transaction, hashes: list[str]) -> dict[str | None, int]:
    query = _BY_VERSION.where(PartitionRow.active.in_(hashes), devices_in_reach(tx))
    return dict(tx.session.execute(query).all())


def device_history(tx: Transaction, name: str, paging: Paging) -> Page[Attempt]:
    return attempts_page(tx, history_of(tx, name), paging)


def history_of(tx: Transaction, name: str) -> Select[AttemptRow]:
    ids = [partition.id for partition in device_named(tx, name).partitions]
    return select(AttemptRow).where(AttemptRow.partition_id.in_(ids))


def fleet_summary(tx: FleetTransaction) -> Fleet:
    def having(health: str) -> ColumnElement[int]:
        return func.count().filter(_has_health(tx, health))

    counts = select(func.count(), having("silent"), having("unreported"), having("revoked"))
    mine = devices_in_reach(tx)
    listed, silent, unreported, revoked = tx.session.execute(counts.where(mine)).one()
    failing, blocked = (
        tx.session.scalars(select(func.count(DeviceRow.id)).where(_has_health(tx, one), mine)).one()
        for one in ("failing", "blocked")
    )
    halted = select(RolloutRow.id).where(RolloutRow.state == "halted", rollouts_in_reach(tx))
    sums = select(func.sum(AttemptRow.size), func.sum(AttemptRow.full_size))
    if tx.reach.products:
        sums = sums.join(PartitionRow, PartitionRow.id == AttemptRow.partition_id)
        sums = sums.join(DeviceRow).where(mine)
    sent, full = tx.session.execute(sums.where(AttemptRow.state == "confirmed")).one()
    return Fleet(
        devices=listed - revoked,
        silent=silent,
        unreported=unreported,
        revoked=revoked,
        failing=failing,
        blocked=blocked,
        halted=list(tx.session.scalars(halted.order_by(RolloutRow.id))),
        versions=_versions_in_field(tx),
        bytes_sent=sent or 0,
        bytes_full=full or 0,
        held=what_is_held(tx),
    )


def what_is_held(tx: Transaction) -> Held:
    query = select(RolloutRow.id, RolloutRow.state).where(RolloutRow.is_held).order_by("id")
    rows = tx.session.execute(query.where(rollouts_in_reach(tx))).all()
    pins = select(func.count()).where(PartitionRow.is_held, PartitionRow.pinned.is_not(None))
    return Held(
        rollouts=[row.id for row in rows if row.state != "rolled_back"],
        roll_backs=[row.id for row in rows if row.state == "rolled_back"],
        pins=tx.session.scalars(pins).one(),
    )


def _version_shipped(tx: Transaction, catalog: Catalog, sha256: str | None) -> VersionRow | None:
    """Of several models that have these bytes, the one that they were last rolled out as."""
    rollouts = catalog.rollouts.values()
    model = next((rollout.plan.model for rollout in rollouts if sha256 in rollout.builds), None)
    return visible_version(tx, sha256, model)


def _versions_in_field(tx: FleetTransaction) -> list[VersionInField]:
    query = _BY_VERSION.where(devices_in_reach(tx)).order_by(_DEVICES.desc(), PartitionRow.active)
    catalog, versions = tx.context.catalogs.current(tx), []
    for sha256, devices in tx.session.execute(query.limit(MAX_VERSIONS_SHOWN)).all():
        known = _version_shipped(tx, catalog, sha256)
        facts = {key: getattr(known, key, None) for key in ("model", "number", "label")}
        versions.append(VersionInField(sha256=sha256, devices=devices, **facts))
    return versions


def device_named(tx: Transaction, name: str) -> DeviceRow:
    device = tx.session.scalar(
        select(DeviceRow).where(DeviceRow.name == name, devices_in_reach(tx))
    )
    if device is None:
        raise no_such_device(name)
    return device


def situation_of(device: DeviceRow, row: PartitionRow) -> Situation:
    return Situation(device.firmware_id, *(getattr(row, name) for name in Situation._fields[1:]))


def _is_found_by(tx: Transaction, word: str) -> ColumnElement[bool]:
    versions = select(VersionRow.sha256).where(
        has_word(word, VersionRow.model), tx.reach.has_model(VersionRow.model)
    )
    runs_one = PartitionRow.active.in_(versions) & (PartitionRow.position != ABSENT)
    found = has_word(word, DeviceRow.name, DeviceRow.labels)
    # Most words name no model, and their search need not look at the partitions.
    if tx.session.scalar(versions.limit(1)):
        found |= DeviceRow.partitions.any(runs_one)
    return found


def _has_health(tx: FleetTransaction, health: str) -> ColumnElement[bool]:
    """A revoked device has no other."""
    match health:
        case "revoked":
            return and_(DeviceRow.revoked)
        case "failing":
            found: ColumnElement[bool] = DeviceRow.id.in_(_failing())
        case "silent":
            since = tx.now - tx.context.settings.silent_seconds
            found = func.coalesce(DeviceRow.last_seen, DeviceRow.created_at) < since
        case "blocked":
            found = is_blocked(tx)
        case _:
            found = DeviceRow.firmware_id.is_(None)
    return ~DeviceRow.revoked & found


def _failing() -> Select[int]:
    query = select(PartitionRow.device_id).join(
        AttemptRow, AttemptRow.partition_id == PartitionRow.id
    )
    is_last = and_(AttemptRow.id == PartitionRow.attempt_id, IS_LISTED)
    return query.where(
        is_last, AttemptRow.state.in_(FAILED), AttemptRow.retry.is_(None), AttemptRow.counts
    )


def _show(tx: FleetTransaction, devices: Sequence[DeviceRow]) -> list[Device]:
    lookups = tx.context.catalogs.lookups(tx, moment(tx).uptime)
    ids = [row.attempt_id for device in devices for row in device.partitions if row.attempt_id]
    latest, given_up = attempts_by_id(tx, ids), final_failures(tx, devices)

    def state_of(device: DeviceRow, row: PartitionRow) -> PartitionState:
        goals = lookups.goals(situation_of(device, row), device.labels).all()
        last = latest.get(row.attempt_id or 0)
        # The last attempt is shown anyway, but it may hide an earlier failure.
        hidden = [failure for failure in given_up[row.id] if failure.id != row.attempt_id]
        blocked = why_blocked(goals) or why_given_up(goals, hidden)
        due = next(map(_as_due, due_goals(goals, given_up[row.id])), None)
        return view(PartitionState, row, blocked=blocked, last_attempt=last, due=due)

    @cache
    def label_of(sha256: str) -> str | None:
        version = _version_shipped(tx, lookups.catalog, sha256)
        return version.label if version else None

    def shown(device: DeviceRow) -> Device:
        states = [state_of(device, row) for row in _listed(device)]
        hashes = (sha256 for state in states for sha256 in _versions_mentioned(state))
        labels = {sha256: label for sha256 in hashes if (label := label_of(sha256))}
        return view(Device, device, partitions=states, version_labels=labels)

    return [shown(device) for device in devices]


def _as_due(goal: Goal) -> Due:
    assert isinstance(goal.route, Route)
    sha256 = goal.route.sha256 if goal.wanted.action == "install" else None
    return Due.model_validate({"cause": goal.cause, "rollout": goal.rollout_id, "sha256": sha256})


def _versions_mentioned(state: PartitionState) -> list[str]:
    last, due = state.last_attempt, state.due
    hashes = state.active, state.trial, state.pinned, last and last.new, due and due.sha256
    return [sha256 for sha256 in hashes if sha256]


def final_failures(
    tx: Transaction, devices: Sequence[DeviceRow]
) -> dict[int, list[attempts.Attempt]]:
    """By partition: the failures that will not be tried again."""
    query = (
        select(PartitionRow.id, *ATTEMPT_COLUMNS)
        .join(AttemptRow, AttemptRow.partition_id == PartitionRow.id)
        .where(PartitionRow.device_id.in_([device.id for device in devices]))
        .where(AttemptRow.counts)
        .where(AttemptRow.state.in_(FAILED), AttemptRow.retry.is_(None))
    )
    found = defaultdict(list)
    for partition, *columns in tx.session.execute(query):
        found[partition].append(attempts.Attempt(*columns))
    return found


def _listed(device: DeviceRow) -> list[PartitionRow]:
    """A partition that the device no longer reports is shown only for the sake of its pin."""
    present = [row for row in device.partitions if row.position != ABSENT]
    return present + [row for row in device.partitions if row.position == ABSENT and row.pinned]


def shown_state(uptime: float | ColumnElement[float]) -> ColumnElement[str]:
    """Silence is worked out when it is asked about, so no job has to mark it."""
    retrying = and_(AttemptRow.state.in_(FAILED), AttemptRow.retry.is_not(None), AttemptRow.counts)
    overdue = and_(or_(AttemptRow.state.in_(OPEN), retrying), AttemptRow.due_at <= uptime)
    return case((overdue, "silent"), (retrying, "retrying"), else_=AttemptRow.state)


def attempts_by_id(tx: Transaction, ids: Sequence[int]) -> dict[int, Attempt]:
    query = (
        select(AttemptRow, shown_state(moment(tx).uptime), PartitionRow.name, DeviceRow.name)
        .join(PartitionRow, PartitionRow.id == AttemptRow.partition_id)
        .join(DeviceRow)
        .where(AttemptRow.id.in_(ids))
    )
    return {
        row.id: view(Attempt, row, state=state, partition=partition, device=device)
        for row, state, partition, device in tx.session.execute(query)
    }


def attempts_page(tx: Transaction, query: Select[AttemptRow], paging: Paging) -> Page[Attempt]:
    return page_of(tx, query, AttemptRow.id, paging, partial(_show_attempts, tx))


def _show_attempts(tx: Transaction, rows: Sequence[AttemptRow]) -> list[Attempt]:
    shown = attempts_by_id(tx, [row.id for row in rows])
    return [shown[row.id] for row in rows if row.id in shown]
