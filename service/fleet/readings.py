"""The two sides of each metric: devices on a rollout's version, and those that it is compared with.

The rest are the target's other devices, and the updated ones as they were before. Devices that a
newer rollout or a pin has moved are on neither side. Each build is compared only with devices that
would get the same build.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from sqlalchemy import (
    BindParameter,
    ColumnElement,
    Integer,
    Select,
    and_,
    bindparam,
    case,
    func,
    or_,
    select,
    tuple_,
)

from blobtool.api.rollouts import MetricSummary
from service.core.context import Transaction
from service.fleet.labels import TargetMatcher
from service.fleet.rules.goals import Rollout
from service.fleet.tables import DeviceRow, PartitionRow, ReadingRow

_MAX_METRICS = 50
_FEWEST_TO_TRIM = 3
_HASH_DIGITS = 64
_FIELDS = "name", "new_mean", "new_devices", "new_nans", "rest_mean", "rest_devices", "rest_nans"

FirmwarePartitions = set[tuple[int | None, str]]
"""Firmwares and partitions."""


def summarize_readings(
    tx: Transaction,
    rollout: Rollout,
    rollouts: Mapping[int, Rollout],
    kinds: Mapping[str, FirmwarePartitions],
    variants: Mapping[str, str | None],
) -> list[MetricSummary]:
    """Means leave out the highest and lowest hundredth, so that one device cannot decide them."""
    query = _summaries(TargetMatcher.of(rollout.plan.target), tx.context.database.is_sqlite)
    newer = {b for other in rollouts.values() if other.id > rollout.id for b in other.builds}
    values = {
        "guarded": [guard.name for guard in rollout.plan.halt.metrics],
        "own": list(rollout.builds),
        "successors": sorted(newer - {*rollout.builds}),
    }
    return [
        MetricSummary.model_validate(dict(zip(_FIELDS, row, strict=True)) | {"variant": variant})
        for build, variant in variants.items()
        if kinds.get(build)
        for row in tx.session.connection().execute(
            query, values | {"build": build, "kinds": sorted(kinds[build])}
        )
    ]


@lru_cache(256)
def _summaries(target: TargetMatcher, is_sqlite: bool) -> Select[*tuple[object, ...]]:
    name, is_new, value = _readings(target.condition(is_sqlite)).subquery().c
    sides = name, is_new, value.is_(None)
    row_number = func.row_number(type_=Integer).over(partition_by=sides, order_by=value)
    ranked = select(
        name, is_new, value, row_number, func.count().over(partition_by=sides)
    ).subquery()
    name, is_new, value, rank, size = ranked.c
    dropped = case((size >= _FEWEST_TO_TRIM, (size + 99) // 100), else_=0)
    totals = [
        total
        for side in (is_new, ~is_new)
        for total in (
            func.avg(value).filter(side, rank > dropped, rank <= size - dropped),
            func.count(value).filter(side),
            func.count().filter(side, value.is_(None)),
        )
    ]
    guarded = name.in_(bindparam("guarded", expanding=True))
    return select(name, *totals).group_by(name).order_by(guarded.desc(), name).limit(_MAX_METRICS)


def _readings(is_targeted: ColumnElement[bool]) -> Select[str, bool, float | None]:
    own, successors, kinds = (
        BindParameter[Any](name, expanding=True) for name in ("own", "successors", "kinds")
    )
    active, previous = PartitionRow.active, func.substr(PartitionRow.history, 1, _HASH_DIGITS)
    sha256 = ReadingRow.sha256
    is_new = sha256 == bindparam("build")
    is_before = sha256 == case((active.in_(own), previous), else_=active)
    return (
        select(ReadingRow.name, is_new.label("is_new"), ReadingRow.value)
        .join(PartitionRow, PartitionRow.id == ReadingRow.partition_id)
        .join(DeviceRow)
        .where(is_targeted, ~DeviceRow.revoked, PartitionRow.pinned.is_(None))
        .where(tuple_(DeviceRow.firmware_id, PartitionRow.name).in_(kinds))
        .where(func.coalesce(active, "").not_in(successors))
        .where(or_(is_new, and_(is_before, sha256.not_in(own), sha256.not_in(successors))))
    )
