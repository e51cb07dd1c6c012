"""Rollouts and dry runs as lines for a terminal."""

import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from blobtool.cli.output import note
from blobtool.cli.remote import Answer
from blobtool.cli.tables import facts, labelled, listing, share_of_full, short, table
from blobtool.text import counted

if TYPE_CHECKING:
    from blobtool.api.rollouts import DryRun, Incompatible, MetricSummary, Progress, Rollout
    from blobtool.client import Client


_WATCH_PAUSE = 1.0
# What devices would do, and what is said of those that need not.
_OUTCOMES = {
    "install": ("would update", "already on it"),
    "clear": ("would be cleared", "already clear"),
    "retire-key": ("would retire the key", "without that key"),
}
_COUNTS = {
    "excluded": "pinned or in a newer rollout",
    "stranded": "cannot go back",
    "pinned_to_version": "pinned to it",
}


def follow(client: "Client", rollout: "Rollout", seconds: float | None) -> Answer:
    """Report on it for as long as it can complete without an operator."""
    from blobtool.client import Unavailable

    deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
    line, said = _progress(rollout), ""
    while rollout.state == "running" and not rollout.is_overtaken and time.monotonic() < deadline:
        if line != said:
            note(said := line)
        time.sleep(_WATCH_PAUSE)
        try:
            line = _progress(rollout := client.rollouts.get(rollout.id))
        except Unavailable as outage:
            line = f"Still watching: {outage}"
    return Answer(rollout, rollout_lines(rollout), _why_not_completed(rollout))


def _why_not_completed(rollout: "Rollout") -> str | None:
    if rollout.state == "completed":
        return None
    if rollout.state == "rolled_back":
        why = f" ({rollout.reason})" if rollout.reason else ""
        return f"rollout {rollout.id} was rolled back{why}: {counts(rollout)}."
    if rollout.state == "aborted":
        return f"rollout {rollout.id} was aborted: {counts(rollout)}."
    return f"it has not completed. {headline(rollout)}"


def rollout_listing(rollouts: Iterable["Rollout"], limit: int) -> Answer:
    def row(r: "Rollout") -> list[object]:
        phase, seen = f"{r.phase}/{len(r.plan.phases)}", r.progress
        version = labelled(short(r.sha256), r.label) if r.plan.action == "install" else r.plan.key
        what = [str(r.id), r.plan.name, r.plan.model, version, _state(r), phase]
        return [
            *what,
            seen.eligible + seen.overtaken,
            seen.confirmed,
            seen.failed + seen.reverted + seen.silent,
        ]

    headings = "id, name, model, version, state, phase, devices, confirmed, in trouble"
    return listing(rollouts, headings, row, "There is no such rollout.", limit)


def headline(rollout: "Rollout") -> str:
    phase = f"phase {rollout.phase} of {len(rollout.plan.phases)}"
    reason = f": {rollout.reason}" if rollout.reason else ""
    return f"Rollout {rollout.id} is {_state(rollout)}, in {phase}{reason}."


def counts(rollout: "Rollout") -> str:
    seen = rollout.progress
    if not rollout.counted_at:
        return "not counted yet"
    if rollout.state == "rolled_back":
        way = f"to {short(rollout.back_to)}" if rollout.back_to else "to what each ran before"
        moving = f"{seen.rolled_back:,} taken back {way}, {seen.returning:,} still to go"
        return ", ".join([moving, *_named_counts(seen, "stranded", "pinned_to_version")])
    others = _named_counts(seen, "in_progress", "failed", "reverted", "silent", "overtaken")
    return ", ".join(
        [f"{seen.confirmed:,} of {seen.eligible + seen.overtaken:,} confirmed", *others]
    )


def rollout_lines(rollout: "Rollout") -> Iterator[str]:
    seen, plan = rollout.progress, rollout.plan
    yield headline(rollout)
    yield from facts(
        {
            "name": plan.name,
            "version": _subject(rollout),
            "target": plan.target.model_dump(exclude_defaults=True) or "every device",
            "products": list(rollout.scope),
            "builds": [variant or "main" for variant in rollout.builds.values()]
            if len(rollout.builds) > 1
            else None,
            "overtaken by": [f"rollout {number}" for number in rollout.overtaken_by],
            "awaited, for example": rollout.awaited if rollout.state == "running" else None,
            "phases": [f"{phase.percent:g}%" for phase in plan.phases],
            "devices": counts(rollout),
            "left out": _left_out(rollout),
            "sent": share_of_full(seen.bytes_sent, seen.bytes_full) if seen.bytes_sent else None,
        }
        | {f"metric {m.name} {m.variant or ''}".strip(): _both_means(m) for m in seen.metrics}
    )
    yield from _reasons(rollout.incompatible, "cannot take it")
    yield from _reasons(rollout.stranded, "cannot go back")


def dry_run_lines(found: "DryRun", action: str) -> Iterator[str]:
    is_order, (change, needless) = action != "install", _OUTCOMES[action]
    unable = sum(group.devices for group in found.incompatible)
    version = "" if is_order else f" to {short(found.sha256)}"
    yield (
        f"{counted(found.target, 'device')} in the target: {found.eligible:,} {change}"
        f"{version}, {found.current:,} {needless}, {found.pinned:,} pinned, "
        f"{unable:,} cannot {'take the order' if is_order else 'run it'}."
    )
    if found.unreached:
        yield f"The last phase leaves out {counted(found.unreached, 'device')}."
    if found.partitions:
        partitions = ", ".join(
            f"{name} ({devices:,})" for name, devices in found.partitions.items()
        )
        where = "all" if action == "retire-key" else partitions
        yield f"Product: {', '.join(found.products)}. Partition: {where}."
    if found.sources and not is_order:
        rows = (
            [
                source.devices,
                short(source.sha256) or "empty",
                source.label,
                f"{source.kind} to {source.variant}" if source.variant else source.kind,
                source.bytes,
            ]
            for source in found.sources
        )
        yield from table("devices, from, label, kind, bytes", rows)
        bound = "At most" if found.pending else "In all"
        yield f"{bound} {share_of_full(found.bytes, found.bytes_full)}."
    if found.sources:
        yield f"Devices by the end of each phase: {' / '.join(f'{n:,}' for n in found.phases)}."
    yield from _reasons(found.incompatible, "cannot")
    yield from _reasons(found.no_way_back, "would have no way back")
    yield from (f"Forced, although {finding}." for finding in found.forced)
    if found.overlaps:
        yield f"It takes devices from older rollouts: {', '.join(map(str, found.overlaps))}."
    if action == "retire-key":
        yield "A device never trusts a retired key again. This cannot be rolled back."
    yield "Nothing was started."


def _reasons(groups: list["Incompatible"], verb: str) -> Iterator[str]:
    for group in groups:
        some = "such as " * (len(group.examples) < group.devices) + ", ".join(group.examples)
        who = f"{counted(group.devices, 'device')} {verb} ({some})"
        yield f"{who}: {group.reason}" + ". --force overrides this." * group.can_be_forced


def _subject(rollout: "Rollout") -> str:
    plan = rollout.plan
    orders = {
        "clear": "none: it clears the partition",
        "retire-key": f"none: it retires {plan.key}",
    }
    return orders.get(
        plan.action, f"{labelled(short(rollout.sha256), rollout.label)} of {plan.model}"
    )


def _progress(rollout: "Rollout") -> str:
    return f"{headline(rollout)} {counts(rollout)}."


def _state(rollout: "Rollout") -> str:
    if rollout.state == "rolled_back" and rollout.progress.stranded:
        return "not fully rolled back"
    is_still = rollout.is_overtaken and rollout.state == "running"
    return "standing still" if is_still else rollout.state.replace("_", " ")


def _left_out(rollout: "Rollout") -> list[str]:
    seen, (_, needless) = rollout.progress, _OUTCOMES[rollout.plan.action]
    current = [f"{seen.current:,} {needless}"] * bool(seen.current)
    return current + _named_counts(seen, "excluded", "incompatible")


def _named_counts(seen: "Progress", *names: str) -> list[str]:
    numbers = {_COUNTS.get(name, name.replace("_", " ")): getattr(seen, name) for name in names}
    return [f"{number:,} {word}" for word, number in numbers.items() if number]


def _both_means(metric: "MetricSummary") -> str:
    def side(mean: float | None, devices: int) -> str:
        return "no reading" if mean is None else f"{mean:.4g} ({counted(devices, 'device')})"

    new = side(metric.new_mean, metric.new_devices)
    new += f", and NaN on {metric.new_nans:,}" * bool(metric.new_nans)
    return f"{new} on the new version, {side(metric.rest_mean, metric.rest_devices)} on the rest"
