"""Rollouts and dry runs as lines for a terminal."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from blobtool.cli.remote import Answer
from blobtool.cli.tables import facts, listing, share_of_full, short, table
from blobtool.text import counted

if TYPE_CHECKING:
    from blobtool.api.rollouts import DryRun, MetricSummary, Progress, Rollout


def rollout_listing(rollouts: Iterable["Rollout"], limit: int) -> Answer:
    def row(r: "Rollout") -> list[object]:
        phase, seen = f"{r.phase}/{len(r.plan.phases)}", r.progress
        what = [str(r.id), r.plan.name, r.plan.model, short(r.sha256), _state(r), phase]
        return [*what, seen.eligible, seen.confirmed, seen.failed + seen.reverted + seen.silent]

    headings = "id, name, model, version, state, phase, devices, confirmed, in trouble"
    return listing(rollouts, headings, row, "There is no such rollout.", limit)


def headline(rollout: "Rollout") -> str:
    phase = f"phase {rollout.phase} of {len(rollout.plan.phases)}"
    reason = f": {rollout.reason}" if rollout.reason else ""
    return f"Rollout {rollout.id} is {_state(rollout)}, in {phase}{reason}."


def counts(seen: "Progress") -> str:
    others = _given(seen, "in_progress", "failed", "reverted", "silent", "rolled_back")
    return ", ".join([f"{seen.confirmed:,} of {seen.eligible:,} confirmed", *others])


def rollout_lines(rollout: "Rollout") -> Iterator[str]:
    seen, plan = rollout.progress, rollout.plan
    yield headline(rollout)
    yield from facts(
        {
            "name": plan.name,
            "version": f"{short(rollout.sha256)} of {plan.model}",
            "target": plan.target.model_dump(exclude_defaults=True) or "every device",
            "phases": [f"{phase.percent:g}%" for phase in plan.phases],
            "devices": counts(seen) if rollout.counted_at else "not counted yet",
            "left out": _given(seen, "current", "excluded", "incompatible"),
            "sent": share_of_full(seen.bytes_sent, seen.bytes_full) if seen.bytes_sent else None,
        }
        | {f"metric {metric.name}": _sides(metric) for metric in seen.metrics}
    )


def dry_run_lines(found: "DryRun") -> Iterator[str]:
    unable = sum(group.devices for group in found.incompatible)
    yield (
        f"{counted(found.target, 'device')} in the target: {found.eligible:,} would update to "
        f"{short(found.sha256)}, {found.current:,} have it, {found.pinned:,} pinned, "
        f"{unable:,} cannot run it."
    )
    if found.sources:
        rows = (
            [
                source.devices,
                short(source.sha256) or "empty",
                source.label,
                source.kind,
                source.bytes,
            ]
            for source in found.sources
        )
        yield from table("devices, from, label, kind, bytes", rows)
        bound = "At most" if found.pending else "In all"
        yield f"{bound} {share_of_full(found.bytes, found.bytes_full)}."
        yield f"Devices by the end of each phase: {' / '.join(f'{n:,}' for n in found.phases)}."
    for group in found.incompatible:
        examples = ", ".join(group.examples)
        yield f"{counted(group.devices, 'device')} cannot ({examples}): {group.reason}"
    if found.overlaps:
        yield f"It takes devices from older rollouts: {', '.join(map(str, found.overlaps))}."
    yield "Nothing was started."


def _state(rollout: "Rollout") -> str:
    return rollout.state.replace("_", " ")


def _given(seen: "Progress", *names: str) -> list[str]:
    words = {"current": "had it already", "excluded": "pinned or in a newer rollout"}
    numbers = {words.get(name, name.replace("_", " ")): getattr(seen, name) for name in names}
    return [f"{number:,} {word}" for word, number in numbers.items() if number]


def _sides(metric: "MetricSummary") -> str:
    def side(mean: float | None, devices: int) -> str:
        return "no reading" if mean is None else f"{mean:.4g} ({counted(devices, 'device')})"

    new = side(metric.new_mean, metric.new_devices)
    return f"{new} on the new version, {side(metric.rest_mean, metric.rest_devices)} on the rest"
