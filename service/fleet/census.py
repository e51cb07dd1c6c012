"""Counting a rollout's devices. The database groups them, so Python sees only a few rows."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Double,
    Select,
    and_,
    bindparam,
    case,
    func,
    or_,
    select,
    text,
)

from blobtool.api.rollouts import Incompatible, Progress, Target
from service.core.context import Transaction
from service.fleet.catalog import Lookups
from service.fleet.labels import TargetMatcher
from service.fleet.locked_device import SITUATION_COLUMNS
from service.fleet.queries import shown_state
from service.fleet.readings import summarize_readings
from service.fleet.rules import scope
from service.fleet.rules.attempts import FAILED
from service.fleet.rules.goals import Goals, Rollout
from service.fleet.rules.phases import Evidence
from service.fleet.rules.routes import Obstacle
from service.fleet.rules.situation import ABSENT, Situation
from service.fleet.rules.tally import ANSWERS, PartitionGroup, Tally, size_of
from service.fleet.tables import AttemptRow, DeviceRow, PartitionRow
from service.registry.releases import shipped_to

_ROLLOUT = bindparam("rollout", type_=BigInteger)
_EXAMPLES = 3
_MOST_REASONS = 20


@dataclass
class Census:
    rollout: Rollout
    """With its scope settled as far as these devices allow."""
    rollouts: dict[int, Rollout]
    lookups: Lookups
    tally: Tally

    def goals(self, group: PartitionGroup) -> Goals:
        return Goals(group.situation, self.rollouts, group.is_targeted, self.lookups)


def take_census(tx: Transaction, lookups: Lookups, rollout: Rollout, uptime: float) -> Census:
    """`rollout` may be one that has not been started."""
    matchers = lookups.catalog.matchers | {rollout.id: TargetMatcher.of(rollout.plan.target)}
    groups = _groups(tx, rollout, matchers, uptime)
    if not rollout.scope or not all(rollout.scope.values()):
        rollout = replace(rollout, scope=_scope(tx, lookups, rollout, groups))
    rollouts = dict(sorted((lookups.catalog.rollouts | {rollout.id: rollout}).items())[::-1])
    census = Census(rollout, rollouts, lookups, Tally())
    for group in groups:
        census.tally.add(rollout, group, census.goals(group))
    return census


def evidence_in(tx: Transaction, census: Census, variants: dict[str, str | None]) -> Evidence:
    tally, rollout = census.tally, census.rollout
    counts = tally.counts + _roll_back_counts(tx, census)
    waiting = size_of([group for group, _ in tally.waiting])
    counts["eligible"] = counts["offered"] + waiting
    counts["incompatible"] = sum(map(size_of, tally.incompatible.values()))
    counts["stranded"] = sum(map(size_of, tally.stranded.values()))
    parts = "current", "excluded", "incompatible", "eligible"
    metrics = summarize_readings(tx, rollout, census.rollouts, tally.builds, variants)
    answered = [group for group in tally.present if group.standing in ANSWERS]
    confirmed: Counter[str | None] = Counter()
    for group in answered:
        if group.standing == "confirmed":
            confirmed[variants.get(str(group.offered))] += group.devices
    return Evidence(
        Progress(target=sum(counts[part] for part in parts), metrics=metrics, **counts),
        present=size_of(tally.present) + waiting,
        offered=size_of(tally.present),
        answered=size_of(answered),
        confirmed=confirmed,
        soaked=tuple(
            sum(group.soaked[index] for group in answered)
            for index in range(len(rollout.plan.phases))
        ),
        overtaken_by=tuple(sorted(tally.overtaken_by)),
    )


def reasons(found: dict[Obstacle, list[PartitionGroup]]) -> list[Incompatible]:
    """The commonest first."""
    return [
        Incompatible(
            reason=obstacle.message,
            code=obstacle.code,
            can_be_forced=obstacle.can_be_forced,
            devices=size_of(groups),
            examples=examples(groups),
        )
        for obstacle, groups in sorted(found.items(), key=lambda item: -size_of(item[1]))
    ][:_MOST_REASONS]


def examples(groups: list[PartitionGroup]) -> list[str]:
    return sorted({group.example for group in groups})[:_EXAMPLES]


def _groups(
    tx: Transaction, rollout: Rollout, matchers: dict[int, TargetMatcher], uptime: float
) -> list[PartitionGroup]:
    distinct = tuple(sorted(set(matchers.values())))
    soaks = tuple(phase.soak_seconds for phase in rollout.plan.phases)
    query = _grouped(matchers[rollout.id], distinct, soaks, tx.context.database.is_sqlite)
    groups = []
    for row in tx.session.connection().execute(query, {"rollout": rollout.id, "uptime": uptime}):
        values = list(row)
        situation, flags, standing, totals = (
            [values.pop(0) for _ in range(count)]
            for count in (len(SITUATION_COLUMNS), len(distinct), 3, 5)
        )
        if situation[1] is None:  # A device that has no partitions yet.
            situation = [None, "", ABSENT]
        matched = {matcher for matcher, flag in zip(distinct, flags, strict=True) if flag}
        targeted = frozenset(number for number, own in matchers.items() if own in matched)
        devices, example, first_id, sent, full = totals
        group = PartitionGroup(
            Situation(*situation), targeted, devices, example, first_id, *standing
        )
        groups.append(group._replace(soaked=tuple(values), sent=int(sent), full=int(full)))
    return groups


@lru_cache(256)
def _grouped(
    own: TargetMatcher,
    distinct: tuple[TargetMatcher, ...],
    soaks: tuple[float, ...],
    is_sqlite: bool,
) -> Select[*tuple[Any, ...]]:
    uptime = bindparam("uptime", type_=Double)
    refusal = case((AttemptRow.is_unable, func.coalesce(AttemptRow.error, "")))
    flags = [matcher.condition(is_sqlite) for matcher in distinct]
    keys = [*SITUATION_COLUMNS, *flags, shown_state(uptime), AttemptRow.new, refusal]
    sums = [func.coalesce(func.sum(size), 0) for size in (AttemptRow.size, AttemptRow.full_size)]
    soaked = [func.count().filter(AttemptRow.changed_at <= uptime - soak) for soak in soaks]
    concerns = or_(
        own.condition(is_sqlite),
        AttemptRow.id.is_not(None),
        PartitionRow.installed_by == _ROLLOUT,
    )
    return (
        select(*keys, func.count(), func.min(DeviceRow.name), func.min(DeviceRow.id))
        .add_columns(*sums, *soaked)
        .select_from(DeviceRow)
        .outerjoin(PartitionRow, and_(PartitionRow.device_id == DeviceRow.id, _is_present()))
        .outerjoin(AttemptRow, and_(AttemptRow.partition_id == PartitionRow.id, _is_standing()))
        .where(~DeviceRow.revoked, concerns)
        # By position, since PostgreSQL cannot tell that two bound values are the same.
        .group_by(*(text(str(number)) for number in range(1, len(keys) + 1)))
    )


def _is_present() -> ColumnElement[bool]:
    return PartitionRow.position != ABSENT


def _is_standing() -> ColumnElement[bool]:
    return and_(AttemptRow.rollout == _ROLLOUT, AttemptRow.cause == "rollout", AttemptRow.counts)


def _ways_back(census: Census, is_sqlite: bool) -> Select[*tuple[Any, ...]]:
    """Those that arrived, and those that failed for good. See `Goals.leaving` for the others'."""
    rollout = census.rollout
    builds = list(rollout.builds)
    undone = (other for other in census.rollouts.values() if other.is_rolled_back)
    others = [other.id for other in undone if {*builds}.isdisjoint(other.builds)]
    is_carried_by_another = and_(
        AttemptRow.rollout.in_(others),
        AttemptRow.old.in_(builds),
        TargetMatcher.of(rollout.plan.target).condition(is_sqlite),
        DeviceRow.product.in_(list(rollout.scope)),
    )
    # An arrival is dismissed when the device moves on, which undoes it only if it moved back here.
    is_off_it = func.coalesce(PartitionRow.active, "").not_in(builds)
    has_arrived = and_(AttemptRow.state == "confirmed", or_(AttemptRow.counts, is_off_it))
    is_final = and_(AttemptRow.state.in_(FAILED), AttemptRow.retry.is_(None), AttemptRow.counts)
    is_stuck = and_(is_final, PartitionRow.active == AttemptRow.old)
    devices = func.count(PartitionRow.id.distinct())
    return (
        select(AttemptRow.state, AttemptRow.error)
        .add_columns(func.min(AttemptRow.rollout), devices, func.min(DeviceRow.name))
        .select_from(AttemptRow)
        .join(PartitionRow, PartitionRow.id == AttemptRow.partition_id)
        .join(DeviceRow)
        .where(AttemptRow.rollout.in_([rollout.id, *others]), AttemptRow.cause == "rollback")
        .where(or_(AttemptRow.rollout == rollout.id, is_carried_by_another))
        .where(or_(has_arrived, is_stuck), ~DeviceRow.revoked)
        .group_by(AttemptRow.state, AttemptRow.error)
    )


def _roll_back_counts(tx: Transaction, census: Census) -> Counter[str]:
    """Devices that failed their way back join the tally's stranded."""
    if not census.rollout.is_rolled_back:
        return Counter()
    counts = Counter(returning=size_of([group for group, _ in census.tally.returning]))
    rows = tx.session.connection().execute(_ways_back(census, tx.context.database.is_sqlite))
    for state, error, carrier, devices, example in rows:
        if state == "confirmed":
            counts["rolled_back"] += devices
        else:
            words = f"its way back failed, so retry rollout {carrier}: {error or state}"
            group = PartitionGroup(Situation(None, ""), frozenset(), devices, example, 0)
            census.tally.stranded[Obstacle("failed", words)].append(group)
            counts["returning"] -= devices
    return +counts


def _scope(
    tx: Transaction, lookups: Lookups, rollout: Rollout, groups: list[PartitionGroup]
) -> scope.Scope:
    plan = rollout.plan
    claims = [
        scope.ProductClaim(lookups.firmware(at).product, at.name, group.devices)
        for group in sorted(groups, key=lambda group: group.first_id)
        if (at := group.situation).firmware_id and group.is_targeted(rollout)
        if lookups.partition_for(plan, at) == at.name
    ]
    if rollout.scope or plan.named_products:
        return scope.settled(rollout.scope, plan, claims, shipped_to(tx, plan.model), [], None)
    products = select(DeviceRow.product).where(~DeviceRow.revoked, DeviceRow.product.is_not(None))
    products = products.group_by(DeviceRow.product)
    vouched = products.where(
        TargetMatcher.of(plan.target).condition(tx.context.database.is_sqlite),
        DeviceRow.attributes["product"].as_string() == DeviceRow.product,
    )
    commonest = products.order_by(func.count().desc(), func.min(DeviceRow.id)).limit(1)
    given = [str(product) for product in tx.session.scalars(vouched)]
    if given and plan.target != Target():
        commonest = commonest.where(DeviceRow.product.in_(given))
    return scope.settled(
        {},
        plan,
        claims,
        shipped_to(tx, plan.model),
        given,
        None if claims else tx.session.scalar(commonest),
    )
