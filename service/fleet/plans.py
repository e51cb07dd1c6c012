"""Reading a rollout's plan against the registry and the fleet: what it ships, and what is odd."""

from collections.abc import Iterator

from sqlalchemy import select

from blobtool.api.rollouts import DryRun, MetricGuard, MetricSummary, RolloutPlan, Target
from service.core.context import Transaction
from service.core.errors import NotFound
from service.fleet.labels import TargetMatcher
from service.fleet.rules.scope import Scope
from service.fleet.tables import DeviceRow, FirmwareRow
from service.fleet.versions import builds_to_ship, find_to_ship, withdrawn_by
from service.registry.lookup import builds_of, find_version
from service.registry.releases import order_subject
from service.tokens.tables import TokenRow


def builds_of_plan(tx: Transaction, plan: RolloutPlan) -> tuple[str, dict[str, str | None]]:
    """The version's hash and its builds. An order goes by its subject."""
    if plan.key and not _is_known_key(tx, plan.key):
        raise NotFound(
            f"no device has the key {plan.key}. `blobtool devices show` lists a device's."
        )
    if plan.action != "install":
        return (subject := order_subject(plan.key)), {subject: None}
    version = find_to_ship(tx, plan.model, plan.version)
    return version.sha256, builds_to_ship(tx, version)


def _is_known_key(tx: Transaction, key_id: str) -> bool:
    has_it = select(FirmwareRow.id).where(FirmwareRow.abilities.contains(f'"{key_id}"'))
    return tx.session.scalar(has_it.limit(1)) is not None


def unknown_tags(tx: Transaction, tags: list[str]) -> list[str]:
    """Those that no device has, and that no token would give to a new one."""
    if not tags:
        return []
    given = {tag for own in tx.session.scalars(select(TokenRow.tags)) for tag in own}

    def is_in_use(tag: str) -> bool:
        has_it = TargetMatcher.of(Target(tags=[tag])).condition(tx.context.database.is_sqlite)
        return tx.session.scalar(select(DeviceRow.id).where(has_it).limit(1)) is not None

    return [tag for tag in tags if tag not in given and not is_in_use(tag)]


def warnings_about(
    tx: Transaction, plan: RolloutPlan, found: DryRun, metrics: list[MetricSummary], scope: Scope
) -> Iterator[str]:
    if plan.action == "install":
        yield from _about_version(tx, plan, found.sha256)
    target = plan.target
    for tag in unknown_tags(tx, [*target.tags, *target.any_tags, *target.exclude_tags]):
        yield f"no device has the tag {tag}"
    if not found.target:
        yield "no device matches the target yet"
    if not scope:
        yield "it will be for the product of the first device to report: name one to be sure"
    if plan.phases[-1].percent < 100:
        yield f"the last phase stops at {plan.phases[-1].percent:g}% of the devices"
    for guard in plan.halt.metrics:
        if (readings := _readings_of(guard, metrics)) < guard.min_devices:
            yield _too_few_report(guard, readings, metrics)
        if found.eligible and found.phases[0] < guard.min_devices:
            yield (
                f"the first phase is too small to judge {guard.name}: it reaches "
                f"{found.phases[0]} of the {guard.min_devices} devices that the guard needs"
            )


def unreported_guards(plan: RolloutPlan, metrics: list[MetricSummary]) -> dict[str, str]:
    """The warning for each guard that has no reading at all, and so is probably misspelt."""
    lacking = (guard for guard in plan.halt.metrics if not _readings_of(guard, metrics))
    return {guard.name: _too_few_report(guard, 0, metrics) for guard in lacking}


def _readings_of(guard: MetricGuard, metrics: list[MetricSummary]) -> int:
    return sum(m.rest_devices + m.new_devices for m in metrics if m.name == guard.name)


def _too_few_report(guard: MetricGuard, readings: int, metrics: list[MetricSummary]) -> str:
    known = ", ".join(sorted({metric.name for metric in metrics})) or "none"
    return (
        f"{f'only {readings}' if readings else 'none'} of the devices report {guard.name}, "
        f"so the first phase would wait for it. They report: {known}"
    )


def _about_version(tx: Transaction, plan: RolloutPlan, sha256: str) -> Iterator[str]:
    version = find_version(tx, plan.model, sha256)
    for build in builds_of(tx, version):
        yield from (f"{build.variant}: {w}" if build.variant else w for w in build.warnings)
    if version.origin == "device":
        yield f"this version was trained on the device {version.device}, not by a publisher"
    if rollout := withdrawn_by(tx, version):
        yield f"this version was rolled back in rollout {rollout}"
