"""The devices behind a count that only the rules can make, such as those that are blocked.

The database groups the partitions that are alike, with their devices' ids. The rules are then
asked once for each group, as in a census.
"""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import ColumnElement, Text, bindparam, cast, func, or_, select, text

from service.fleet.clocks import moment
from service.fleet.context import FleetTransaction
from service.fleet.rules.attempts import FAILED
from service.fleet.rules.goals import Goals, why_blocked
from service.fleet.rules.situation import ABSENT, Situation
from service.fleet.rules.tally import Group, Tally
from service.fleet.store import SITUATION_COLUMNS
from service.fleet.tables import AttemptRow, DeviceRow, PartitionRow

STANDINGS = "waiting", "incompatible", "stranded"
IS_LISTED = or_(PartitionRow.position != ABSENT, PartitionRow.pinned.is_not(None))


class _Alike(NamedTuple):
    goals: Goals
    group: Group
    ids: str
    """With commas between them."""


def is_blocked(tx: FleetTransaction) -> ColumnElement[bool]:
    """Something keeps it from a version that is meant for it."""
    return _is_among([alike for alike in _groups(tx) if why_blocked(alike.goals.all())])


def stands_in(tx: FleetTransaction, rollout_id: int, standing: str) -> ColumnElement[bool]:
    """It is yet to be offered the rollout's version, cannot run it, or cannot go back from it."""
    rollout, found = tx.context.catalogs.current(tx).rollouts.get(rollout_id), []
    for alike in _groups(tx) if rollout else ():
        at, targeted, tally = alike.group.situation, alike.group.targeted_by, Tally()
        is_listed = at.position != ABSENT if at.firmware_id else rollout_id in targeted
        if rollout and is_listed:
            tally.add(rollout, alike.group, alike.goals)
        found += [alike] * bool(getattr(tally, standing))
    offered = select(PartitionRow.device_id).join(
        AttemptRow, AttemptRow.partition_id == PartitionRow.id
    )
    offered = offered.where(AttemptRow.rollout == rollout_id, AttemptRow.counts)
    if standing == "stranded":
        failed = AttemptRow.state.in_(FAILED), AttemptRow.retry.is_(None)
        return _is_among(found) | DeviceRow.id.in_(
            offered.where(AttemptRow.cause == "rollback", *failed)
        )
    unoffered = _is_among(found) & DeviceRow.id.not_in(offered)
    if standing == "waiting":
        return unoffered
    return unoffered | DeviceRow.id.in_(offered.where(AttemptRow.is_unable))


def _groups(tx: FleetTransaction) -> Iterator[_Alike]:
    lookups = tx.context.catalogs.lookups(tx, moment(tx).uptime)
    catalog = lookups.catalog
    matchers, width = list(set(catalog.matchers.values())), len(SITUATION_COLUMNS)
    keys = [*SITUATION_COLUMNS, *(m.condition(tx.context.database.is_sqlite) for m in matchers)]
    query = (
        select(*keys, func.aggregate_strings(cast(DeviceRow.id, Text), ","))
        .select_from(DeviceRow)
        .outerjoin(PartitionRow)
        .where(~DeviceRow.revoked)
        .where(or_(DeviceRow.firmware_id.is_(None), IS_LISTED))
        .group_by(*(text(str(number)) for number in range(1, len(keys) + 1)))
    )
    for *facts, ids in tx.session.connection().execute(query).all():
        at = Situation(None, "") if facts[1] is None else Situation(*facts[:width])
        matched = {matcher for matcher, flag in zip(matchers, facts[width:], strict=True) if flag}
        targeted = frozenset(number for number, own in catalog.matchers.items() if own in matched)
        group = Group(at, targeted, 1, "", 0)
        yield _Alike(Goals(at, catalog.rollouts, group.is_targeted, lookups), group, ids)


def _is_among(groups: list[_Alike]) -> ColumnElement[bool]:
    """The ids go into the statement's text, since there may be more than it can have parameters."""
    ids = [int(number) for alike in groups for number in alike.ids.split(",")]
    return DeviceRow.id.in_(bindparam(None, ids, DeviceRow.id.type, literal_execute=True))
