"""What a rollout would do, worked out by the same code that then runs it."""

from collections import Counter, defaultdict
from dataclasses import replace

from blobtool.api.rollouts import DryRun, RolloutPlan, Source
from service.core.context import Transaction
from service.core.reach import Actor
from service.fleet.census import Census, evidence_in, reasons, take_census
from service.fleet.clocks import moment
from service.fleet.context import FleetContext
from service.fleet.packages import request_patches, size_of_update
from service.fleet.plans import builds_of_plan, unreported_guards, warnings_about
from service.fleet.rules.attempts import Attempt, Moment
from service.fleet.rules.goals import Goals, Rollout
from service.fleet.rules.partitions import PartitionState, Reported, apply
from service.fleet.rules.phases import room
from service.fleet.rules.routes import Obstacle, Route
from service.fleet.rules.tally import PartitionGroup, size_of
from service.fleet.token_limits import confined
from service.registry.lookup import visible_version

_OVERLAPS_SHOWN = 10

Waiting = list[tuple[PartitionGroup, Route]]


def dry_run(context: FleetContext, actor: Actor, plan: RolloutPlan) -> DryRun:
    """Nothing is offered, but the patches are asked for, so that their sizes become known."""
    with context.reading(actor) as tx:
        plan = confined(plan, tx.reach)
        now, (sha256, builds) = moment(tx), builds_of_plan(tx, plan)
        lookups = tx.context.catalogs.lookups(tx, now.uptime)
        number = max(lookups.catalog.rollouts, default=0) + 1
        census = take_census(tx, lookups, Rollout(number, plan, tuple(builds)), now.uptime)
        found = _summary(tx, census, sha256, builds, now)
    with context.writing(actor) as tx:
        request_patches(tx, [route for _, route in census.tally.waiting])
    return found


def _summary(
    tx: Transaction, census: Census, sha256: str, builds: dict[str, str | None], now: Moment
) -> DryRun:
    plan, waiting = census.rollout.plan, census.tally.waiting
    progress = evidence_in(tx, census, builds).progress
    phases = [room(plan, phase + 1, progress.eligible) for phase in range(len(plan.phases))]
    reached = _first(waiting, phases[-1])
    partitions: Counter[str] = Counter()
    for group, _ in reached:
        partitions[group.situation.name] += group.devices
    found = DryRun(
        sha256=sha256,
        target=progress.target,
        current=progress.current,
        pinned=progress.excluded,
        eligible=phases[-1],
        unreached=progress.eligible - phases[-1],
        phases=phases,
        products=sorted(census.rollout.scope),
        partitions=partitions,
        sources=_sources(tx, plan.model, reached, builds),
        incompatible=reasons(census.tally.incompatible),
        no_way_back=reasons(_without_way_back(census, now)),
        forced=sorted({finding for _, route in waiting for finding in route.overridden}),
        bytes=sum((_size(route) or route.release.size) * group.devices for group, route in reached),
        bytes_full=sum(route.release.size * group.devices for group, route in reached),
        pending=len({(r.sha256, r.patch) for _, r in waiting if not r.is_ready}),
        overlaps=_overlaps(census),
        warnings=[],
        unreported_guards=unreported_guards(plan, progress.metrics),
    )
    found.warnings = list(warnings_about(tx, plan, found, progress.metrics, census.rollout.scope))
    return found


def _first(waiting: Waiting, seats: int) -> Waiting:
    """Nobody knows which devices will poll first, so each group gets its share of the seats."""
    total, before, shares = size_of([group for group, _ in waiting]), 0, []
    for group, route in waiting:
        share = (before + group.devices) * seats // total - before * seats // total
        shares.append((group._replace(devices=share), route))
        before += group.devices
    return [(group, route) for group, route in shares if group.devices]


def _size(route: Route) -> int | None:
    return size_of_update(route) if route.is_ready else None


def _sources(
    tx: Transaction, model: str, waiting: Waiting, builds: dict[str, str | None]
) -> list[Source]:
    """Versions that the service does not have are one source, with empty devices."""
    alike: dict[tuple[str | None, str], Waiting] = defaultdict(list)
    for group, route in waiting:
        alike[route.patch.base if route.patch else None, route.sha256].append((group, route))
    sources = []
    for (base, result), same in alike.items():
        known = visible_version(tx, base, model)
        sizes = [size * group.devices for group, route in same if (size := _size(route))]
        source = Source(
            sha256=base,
            label=known.label if known else None,
            variant=builds[result],
            kind="delta" if base else "full",
            devices=size_of([group for group, _ in same]),
            bytes=sum(sizes) if len(sizes) == len(same) else None,
        )
        sources.append(source)
    return sorted(sources, key=lambda source: -source.devices)


def _without_way_back(census: Census, now: Moment) -> dict[Obstacle, list[PartitionGroup]]:
    """Play each group's update, and then a roll-back."""
    stranded: dict[Obstacle, list[PartitionGroup]] = defaultdict(list)
    undone = replace(census.rollout, state="rolled_back")
    for group, route in census.tally.waiting if undone.plan.action == "install" else ():
        at, release = group.situation, route.release
        attempt = Attempt(1, "rollout", undone.id, at.active, route.sha256)
        attempt = attempt._replace(key_id=release.key_id, sequence=release.sequence)
        before = PartitionState(0, at, None, {}, 0, attempt)
        after, _ = apply(before, Reported(attempt, "confirmed"), now, census.lookups.firmware(at))
        rollouts = census.rollouts | {undone.id: undone}
        goal, _ = Goals(after.situation, rollouts, group.is_targeted, census.lookups).way_back(
            undone
        )
        if goal.obstacle:
            stranded[goal.obstacle].append(group)
    return stranded


def _overlaps(census: Census) -> list[int]:
    if census.rollout.plan.action == "retire-key":  # Devices go on following their rollouts.
        return []
    older = [r for r in census.rollouts.values() if r.is_live and r is not census.rollout]
    older.sort(key=lambda other: other.state == "completed")
    goals = [census.goals(group) for group, _ in census.tally.waiting]
    shared = [
        r.id for r in older if r.plan.action != "retire-key" and any(g.is_for(r) for g in goals)
    ]
    return sorted(shared[:_OVERLAPS_SHOWN])
