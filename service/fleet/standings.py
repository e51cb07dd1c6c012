"""Finding the devices behind a count that only the rules can make, such as those that are blocked.

The database first lists the different situations in the fleet, which are few, and the rules are
asked once about each. Only then are devices fetched, for the situations that the rules picked.
Grouping every device with its id in one step would sort the whole fleet, at over thrice the cost.
"""

from collections.abc import Callable, Iterator
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Select,
    Text,
    bindparam,
    cast,
    false,
    func,
    or_,
    select,
    text,
)

from service.fleet.clocks import moment
from service.fleet.context import FleetTransaction
from service.fleet.locked_device import SITUATION_COLUMNS
from service.fleet.rules.attempts import FAILED
from service.fleet.rules.goals import Goals, why_blocked
from service.fleet.rules.situation import ABSENT, Situation
from service.fleet.rules.tally import PartitionGroup, Tally
from service.fleet.tables import AttemptRow, DeviceRow, PartitionRow

STANDINGS = "waiting", "incompatible", "stranded"
IS_LISTED = or_(PartitionRow.position != ABSENT, PartitionRow.pinned.is_not(None))
_MOST_VALUES = 500
"""For each column, since a statement can have only so many parameters."""

Facts = tuple[Any, ...]
"""A partition's situation, and then whether each of the rollouts' targets matches its device."""


def is_blocked(tx: FleetTransaction) -> ColumnElement[bool]:
    """Something keeps it from a version that is meant for it."""
    return _devices_where(tx, lambda _, goals: bool(why_blocked(goals.all())))


def stands_in(tx: FleetTransaction, rollout_id: int, standing: str) -> ColumnElement[bool]:
    """It is yet to be offered the rollout's version, cannot run it, or cannot go back from it."""

    def has_standing(group: PartitionGroup, goals: Goals) -> bool:
        at, tally = group.situation, Tally()
        is_listed = at.position != ABSENT if at.firmware_id else rollout_id in group.targeted_by
        if is_listed and (rollout := goals.rollouts.get(rollout_id)):
            tally.add(rollout, group, goals)
        return bool(getattr(tally, standing))

    found = _devices_where(tx, has_standing)
    offered = select(PartitionRow.device_id).join(
        AttemptRow, AttemptRow.partition_id == PartitionRow.id
    )
    offered = offered.where(AttemptRow.rollout == rollout_id, AttemptRow.counts)
    if standing == "stranded":
        failed = AttemptRow.state.in_(FAILED), AttemptRow.retry.is_(None)
        return found | DeviceRow.id.in_(offered.where(AttemptRow.cause == "rollback", *failed))
    unoffered = found & DeviceRow.id.not_in(offered)
    if standing == "waiting":
        return unoffered
    return unoffered | DeviceRow.id.in_(offered.where(AttemptRow.is_unable))


def _devices_where(
    tx: FleetTransaction, is_wanted: Callable[[PartitionGroup, Goals], bool]
) -> ColumnElement[bool]:
    lookups = tx.context.catalogs.lookups(tx, moment(tx).uptime)
    catalog, width = lookups.catalog, len(SITUATION_COLUMNS)
    matchers = list(set(catalog.matchers.values()))
    query = (
        select(*SITUATION_COLUMNS, *(m.condition(tx.context.database.is_sqlite) for m in matchers))
        .select_from(DeviceRow)
        .outerjoin(PartitionRow)
        .where(~DeviceRow.revoked, or_(DeviceRow.firmware_id.is_(None), IS_LISTED))
    )
    wanted: set[Facts] = set()
    for facts in tx.session.connection().execute(query.distinct()).all():
        at = Situation(None, "") if facts[1] is None else Situation(*facts[:width])
        matched = {matcher for matcher, flag in zip(matchers, facts[width:], strict=True) if flag}
        targeted = frozenset(number for number, own in catalog.matchers.items() if own in matched)
        group = PartitionGroup(at, targeted, 1, "", 0)
        if is_wanted(group, Goals(at, catalog.rollouts, group.is_targeted, lookups)):
            wanted.add(tuple(facts))
    if not wanted:
        return false()
    # The ids go into the statement's text, since there may be more than it can have parameters.
    ids = list(_ids_with(tx, query, wanted))
    return DeviceRow.id.in_(bindparam(None, ids, DeviceRow.id.type, literal_execute=True))


def _ids_with(tx: FleetTransaction, query: Select[*Facts], wanted: set[Facts]) -> Iterator[int]:
    """Before it sorts, the database drops each row with a value that no wanted situation has."""
    for index, column in enumerate(SITUATION_COLUMNS):
        values = {facts[index] for facts in wanted}
        if len(values) <= _MOST_VALUES:
            is_known = column.in_(values - {None})
            query = query.where(is_known | column.is_(None) if None in values else is_known)
    positions = [text(str(number + 1)) for number in range(len(query.selected_columns))]
    query = query.add_columns(func.aggregate_strings(cast(DeviceRow.id, Text), ","))
    for *facts, ids in tx.session.connection().execute(query.group_by(*positions)):
        if tuple(facts) in wanted:
            yield from map(int, ids.split(","))
