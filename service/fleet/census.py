"""Counting a rollout's devices. The database groups them, so Python sees only a few rows."""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Integer, Select, and_, case, func, or_, select, text

from blobtool.api.rollouts import MetricSummary, Progress
from service.core.context import Transaction
from service.fleet.attempt_views import shown_state
from service.fleet.catalog import NOT_REPORTED, PLACE_COLUMNS, Catalog
from service.fleet.goals import Live, Place, goal_of
from service.fleet.labels import Matcher
from service.fleet.rules import ENDED
from service.fleet.tables import AttemptRow, DeviceRow, PartitionRow, ReadingRow

_MAX_METRICS = 50
_FEWEST_TO_TRIM = 3
_ANSWERS = "confirmed", "failed", "reverted", "silent"


class Group(NamedTuple):
    place: Place
    devices: int
    example: str


@dataclass
class Census:
    """The targeted devices that have not been offered the rollout."""

    current: int = 0
    excluded: int = 0
    waiting: list[Group] = field(default_factory=list)
    incompatible: dict[str, list[Group]] = field(default_factory=dict)


def size_of(groups: list[Group]) -> int:
    return sum(group.devices for group in groups)


def take_census(tx: Transaction, catalog: Catalog, rollout: Live) -> Census:
    newer = {other.id: other for other in catalog.rollouts.values() if other.id > rollout.id}
    matchers = list({other.matcher for other in newer.values()})
    census = Census()
    for row in tx.session.execute(_grouped(tx, rollout, matchers)):
        group = Group(Place(*row[2 : 2 + len(PLACE_COLUMNS)]), row[0], row[1])
        matched = {
            m for m, flag in zip(matchers, row[2 + len(PLACE_COLUMNS) :], strict=True) if flag
        }
        if group.place.active == rollout.sha256:
            census.current += group.devices
        elif reason := _obstacle(tx, catalog, rollout, group.place):
            census.incompatible.setdefault(reason, []).append(group)
        elif _belongs(tx, catalog, rollout, newer, matched, group.place):
            census.waiting.append(group)
        else:
            census.excluded += group.devices
    return census


def _obstacle(tx: Transaction, catalog: Catalog, rollout: Live, place: Place) -> str | None:
    if place.pinned:
        return None
    if place.build_id is None:
        return NOT_REPORTED
    if place.name is None:
        return f"it has no partition {rollout.plan.partition}"
    return catalog.obstacle(tx, place, rollout.sha256)


def _belongs(
    tx: Transaction,
    catalog: Catalog,
    rollout: Live,
    newer: dict[int, Live],
    matched: set[Matcher],
    place: Place,
) -> bool:
    goal = goal_of(
        place,
        newer | {rollout.id: rollout},
        lambda other: other is rollout or other.matcher in matched,
        partial(catalog.obstacle, tx),
    )
    if goal is None:
        return rollout.state in ENDED or rollout.retired
    return goal.rollout is rollout


def _grouped(tx: Transaction, rollout: Live, matchers: list[Matcher]) -> Select[*tuple[Any, ...]]:
    flags = [matcher.condition(tx.context.database.is_sqlite) for matcher in matchers]
    # Grouping is by position, since PostgreSQL cannot tell that two bound values are the same.
    positions = [text(str(3 + n)) for n in range(len(PLACE_COLUMNS) + len(flags))]
    offered = select(AttemptRow.id).where(AttemptRow.partition_id == PartitionRow.id, *_of(rollout))
    return (
        select(func.count(), func.min(DeviceRow.name), *PLACE_COLUMNS, *flags)
        .select_from(DeviceRow)
        .outerjoin(PartitionRow, _joined(rollout))
        .where(_targeted(tx, rollout), ~offered.exists())
        .group_by(*positions)
    )


def count_progress(tx: Transaction, rollout: Live, census: Census) -> Progress:
    """Call it after the census: a device that is offered in between is then not missed."""
    counts: Counter[str] = Counter()
    state = shown_state(tx.now).label("shown")
    sums = func.count(), func.sum(AttemptRow.size), func.sum(AttemptRow.full_size)
    query = select(AttemptRow.cause, state, *sums).where(
        AttemptRow.rollout == rollout.id, AttemptRow.counts
    )
    for cause, shown, devices, sent, full in tx.session.execute(query.group_by("cause", "shown")):
        if cause == "rollout":
            counts.update(
                {"offered": devices, shown if shown in _ANSWERS else "in_progress": devices}
            )
        if shown == "confirmed" and cause == "rollout":
            counts.update(bytes_sent=int(sent), bytes_full=int(full))
        elif shown == "confirmed":
            counts["rolled_back"] = devices
    eligible = counts["offered"] + size_of(census.waiting)
    incompatible = sum(map(size_of, census.incompatible.values()))
    running = select(func.count()).where(PartitionRow.installed_by == rollout.id)
    return Progress(
        target=census.current + census.excluded + incompatible + eligible,
        current=census.current,
        excluded=census.excluded,
        incompatible=incompatible,
        eligible=eligible,
        on_version=tx.session.scalars(running).one(),
        metrics=_metrics(tx, rollout),
        **counts,
    )


def _metrics(tx: Transaction, rollout: Live) -> list[MetricSummary]:
    """Means leave out the highest and lowest hundredth, so that one device cannot decide them."""
    ranked = _ranked_readings(tx, rollout).subquery()
    name, is_new, value, rank, size = ranked.c
    dropped = case((size >= _FEWEST_TO_TRIM, (size + 99) // 100), else_=0)
    is_kept = and_(rank > dropped, rank <= size - dropped)
    sides = [
        total
        for side in (is_new, ~is_new)
        for total in (func.avg(value).filter(side, is_kept), func.count().filter(side))
    ]
    guarded = name.in_([guard.name for guard in rollout.plan.halt.metrics])
    query = select(name, *sides).group_by(name).order_by(guarded.desc(), name)
    rows = tx.session.execute(query.limit(_MAX_METRICS))
    fields = MetricSummary.model_fields
    return [MetricSummary.model_validate(dict(zip(fields, row, strict=True))) for row in rows]


def _ranked_readings(tx: Transaction, rollout: Live) -> Select[str, bool, float, int, int]:
    """The rest are the target's other devices, and the updated ones as they were before."""
    is_new = ReadingRow.sha256 == rollout.sha256
    before = case(
        (PartitionRow.active == rollout.sha256, PartitionRow.previous), else_=PartitionRow.active
    )
    readings = (
        select(ReadingRow.name, is_new.label("is_new"), ReadingRow.value)
        .join(PartitionRow, PartitionRow.id == ReadingRow.partition_id)
        .join(DeviceRow, _joined(rollout))
        .where(_targeted(tx, rollout), or_(is_new, ReadingRow.sha256 == before))
    ).subquery()
    name, side, value = readings.c
    rank = func.row_number(type_=Integer).over(partition_by=(name, side), order_by=value)
    return select(name, side, value, rank, func.count().over(partition_by=(name, side)))


def shares_devices(tx: Transaction, one: Live, other: Live) -> bool:
    query = select(DeviceRow.id).join(PartitionRow, and_(_joined(one), _joined(other)))
    query = query.where(_targeted(tx, one), _targeted(tx, other))
    return tx.session.scalar(query.limit(1)) is not None


def _of(rollout: Live) -> list[ColumnElement[bool]]:
    return [
        AttemptRow.rollout == rollout.id,
        AttemptRow.cause == "rollout",
        and_(AttemptRow.counts),
    ]


def _joined(rollout: Live) -> ColumnElement[bool]:
    name = rollout.plan.partition
    chosen = PartitionRow.name == name if name else PartitionRow.position == 0
    return and_(PartitionRow.device_id == DeviceRow.id, chosen)


def _targeted(tx: Transaction, rollout: Live) -> ColumnElement[bool]:
    return and_(~DeviceRow.revoked, rollout.matcher.condition(tx.context.database.is_sqlite))
