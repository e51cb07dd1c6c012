"""What a rollout would do, worked out by the same code that then runs it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from blobtool.api.rollouts import DryRun, Incompatible, RolloutPlan, Source
from blobtool.release import Release
from service.core.context import Context, Transaction
from service.fleet.catalog import Catalog, catalog_of
from service.fleet.census import Census, Group, shares_devices, size_of, take_census
from service.fleet.goals import Live, Place
from service.fleet.labels import Matcher
from service.fleet.packages import patch_for, problem_with, size_of_update
from service.fleet.rules import ENDED, room
from service.registry.deltas import kind_of
from service.registry.lookup import find_usable, version_with_hash
from service.registry.tables import NO_BASE, DeltaRow, VersionRow

_EXAMPLES = 3
_OVERLAPS_CHECKED = 10


@dataclass(frozen=True)
class _Route:
    """How one group of devices would get the version."""

    group: Group
    patch: DeltaRow
    size: int | None


def dry_run(context: Context, actor: str, plan: RolloutPlan) -> DryRun:
    """Nothing is offered, but the patches are asked for, so that their sizes become known."""
    with context.reading(actor) as tx:
        version, catalog = find_usable(tx, plan.model, plan.version), catalog_of(tx)
        number = max(catalog.rollouts, default=0) + 1
        rollout = Live(number, version.sha256, "running", plan, Matcher.of(plan.target))
        census = take_census(tx, catalog, rollout)
        overlaps = _overlaps(tx, catalog, rollout)
    with context.writing(actor) as tx:
        patches = request_patches(tx, catalog, version.sha256, census.waiting)
        routes = list(_routes(tx, catalog, version, census, patches))
        sources = _sources(tx, routes)
        products = {catalog.build(tx, route.group.place).product for route in routes}
    summary = _summary(plan, version, census, routes, sources, overlaps)
    if len(products) > 1:
        summary.warnings.append(
            f"it goes to {len(products)} products, such as {' and '.join(sorted(products)[:2])}: "
            "name one in the target if that is not meant"
        )
    return summary


def request_patches(
    tx: Transaction, catalog: Catalog, sha256: str, groups: list[Group]
) -> dict[Place, DeltaRow]:
    """Ask for a patch from each version that is really in the field."""
    asked: dict[tuple[object, ...], DeltaRow] = {}
    patches = {}
    # One order everywhere, so that two transactions never wait for each other's inserts.
    for place, _, _ in sorted(groups, key=lambda group: group.place.active or ""):
        key = place.active, place.build_id, place.name
        if key not in asked:
            asked[key] = patch_for(tx, catalog.build(tx, place), place, sha256)
        patches[place] = asked[key]
    return patches


def _routes(
    tx: Transaction,
    catalog: Catalog,
    version: VersionRow,
    census: Census,
    patches: dict[Place, DeltaRow],
) -> Iterator[_Route]:
    """Groups that turn out to have no way to the version move to the census's incompatible."""
    for group in census.waiting:
        patch = patches[group.place]
        release = catalog.release_for(tx, group.place, version.sha256)
        assert isinstance(release, Release)
        size = None if patch.size is None else size_of_update(release, patch.size)
        if reason := problem_with(catalog.build(tx, group.place), group.place, patch):
            census.incompatible.setdefault(reason, []).append(group)
        else:
            yield _Route(group, patch, size)


def _sources(tx: Transaction, routes: list[_Route]) -> list[Source]:
    """Versions that the service does not have are one source, with empty devices."""
    by_base: dict[str, list[_Route]] = {}
    for route in routes:
        by_base.setdefault(route.patch.base, []).append(route)
    sources = []
    for base, same in by_base.items():
        known = version_with_hash(tx, base)
        sizes = [route.size * route.group.devices for route in same if route.size]
        source = {
            "sha256": None if base == NO_BASE else base,
            "label": known and known.label,
            "kind": kind_of(same[0].patch),
            "devices": size_of([route.group for route in same]),
            "bytes": sum(sizes) if len(sizes) == len(same) else None,
        }
        sources.append(Source.model_validate(source))
    return sorted(sources, key=lambda source: -source.devices)


def _overlaps(tx: Transaction, catalog: Catalog, rollout: Live) -> list[int]:
    older = [r for r in catalog.rollouts.values() if r.state not in ENDED and not r.retired]
    older.sort(key=lambda other: other.state == "completed")
    checked = older[:_OVERLAPS_CHECKED]
    return sorted(other.id for other in checked if shares_devices(tx, rollout, other))


def _summary(
    plan: RolloutPlan,
    version: VersionRow,
    census: Census,
    routes: list[_Route],
    sources: list[Source],
    overlaps: list[int],
) -> DryRun:
    eligible = sum(source.devices for source in sources)
    unable = Counter({reason: size_of(groups) for reason, groups in census.incompatible.items()})
    examples = {r: sorted(g.example for g in groups) for r, groups in census.incompatible.items()}
    target = census.current + census.excluded + unable.total() + eligible
    return DryRun(
        sha256=version.sha256,
        target=target,
        current=census.current,
        pinned=census.excluded,
        eligible=eligible,
        phases=[room(plan, phase + 1, eligible) for phase in range(len(plan.phases))],
        sources=sources,
        incompatible=[
            Incompatible(reason=reason, devices=devices, examples=examples[reason][:_EXAMPLES])
            for reason, devices in unable.most_common()
        ],
        bytes=sum((route.size or version.size) * route.group.devices for route in routes),
        bytes_full=eligible * version.size,
        pending=len({route.patch.id for route in routes if route.size is None}),
        overlaps=overlaps,
        warnings=[*version.warnings, *_warnings(plan, version, target)],
    )


def _warnings(plan: RolloutPlan, version: VersionRow, target: int) -> Iterator[str]:
    if not target:
        yield "no device matches the target yet"
    if version.origin == "device":
        yield f"this version was trained on the device {version.device}, not by a publisher"
    if plan.phases[-1].percent < 100:
        yield f"the last phase stops at {plan.phases[-1].percent:g}% of the devices"
