"""Metric guards: whether the readings show the new version to be worse, or cannot tell yet."""

from collections.abc import Iterator, Mapping

from blobtool.api.rollouts import MetricGuard, MetricSummary

_TOLERATED_NANS = 0.01
"""The share of devices that may report NaN, as the same share is left out of each mean."""


def worse_metrics(guards: list[MetricGuard], seen: list[MetricSummary]) -> dict[str, str]:
    """What is wrong with each guarded metric that has got worse, by its name."""
    return {
        guard.name: words
        for guard in guards
        for summary in seen
        if summary.name == guard.name and (words := _complaint(guard, summary))
    }


def missing_readings(
    guards: list[MetricGuard], seen: list[MetricSummary], confirmed: Mapping[str | None, int]
) -> Iterator[str]:
    """What each guard waits for. `confirmed` counts the updated devices of each variant.

    A variant that too few devices have is passed over, so long as another can be judged.
    """
    summaries = {(summary.name, summary.variant): summary for summary in seen}
    for guard in guards:
        variants = [name for name, devices in confirmed.items() if devices >= guard.min_devices]
        for variant in variants or sorted(confirmed, key=lambda name: -confirmed[name])[:1]:
            summary = summaries.get((guard.name, variant))
            new, rest = (summary.new_devices, summary.rest_devices) if summary else (0, 0)
            if min(new, rest) < guard.min_devices:
                yield (
                    f"waiting for readings of {_title(guard.name, variant)}: it needs "
                    f"{guard.min_devices} on each side, and has {new} on the new version and "
                    f"{rest} on the rest"
                )


def _complaint(guard: MetricGuard, seen: MetricSummary) -> str | None:
    title = _title(guard.name, seen.variant)
    reporting = seen.new_devices + seen.new_nans
    usual = seen.rest_nans / ((seen.rest_devices + seen.rest_nans) or 1)
    if seen.new_nans > max(_TOLERATED_NANS, usual) * reporting:
        return f"{title} is not a number on {seen.new_nans} of {reporting} updated devices"
    if min(seen.new_devices, seen.rest_devices) < guard.min_devices:
        return None
    new, rest = seen.new_mean or 0, seen.rest_mean or 0
    loss = rest - new if guard.better == "higher" else new - rest
    if loss * 100 <= guard.tolerance_percent * abs(rest):
        return None
    return (
        f"{title} is {new:.4g} on the new version and {rest:.4g} on the rest, "
        f"which is more than {guard.tolerance_percent:g}% worse"
    )


def _title(name: str, variant: str | None) -> str:
    return f"{name} ({variant} build)" if variant else name
