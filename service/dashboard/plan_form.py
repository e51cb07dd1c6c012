"""A rollout's plan from the fields of its form, which are written as on the command line."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from typer import BadParameter

from blobtool import values
from blobtool.api.rollouts import RolloutPlan
from service.core.errors import ServiceError

Value = TypeVar("Value")
MOST_PHASES = 20
_HALT_SHARES = "failed_percent", "reverted_percent", "silent_percent"

DEFAULTS = {
    "percent1": "5",
    "soak1": "10m",
    "percent2": "25",
    "soak2": "10m",
    "percent3": "100",
    "failed_percent": "10",
    "reverted_percent": "5",
    "silent_percent": "20",
    "silence": "1h",
}
"""The API's own defaults, as a person would type them."""


def plan_from(form: Mapping[str, str]) -> RolloutPlan:
    """A field that is left empty takes the API's default."""

    def read(name: str, label: str, parse: Callable[[str], Value]) -> Value | None:
        try:
            return parse(text) if (text := form.get(name, "").strip()) else None
        except BadParameter as error:
            raise ServiceError(f"{label}: {error}") from error

    def listed(name: str) -> list[str]:
        return values.split(form.get(name, "").splitlines())

    def phase(n: int) -> dict[str, Any]:
        return _given(
            percent=read(f"percent{n}", f"Phase {n}", values.percent),
            soak_seconds=read(f"soak{n}", f"Soak of phase {n}", values.seconds),
            approval=f"approval{n}" in form or None,
        )

    model, _, version = form.get("version", "").partition("/")
    target = _given(
        **{name: listed(name) for name in ("tags", "any_tags", "exclude_tags")},
        attributes=read("attributes", "Attributes", lambda _: typed_pairs(form["attributes"])),
    )
    halt = _given(
        **{name: read(name, "Halt limit", values.percent) for name in _HALT_SHARES},
        silence_seconds=read("silence", "Silent after", values.seconds),
        metrics=read("guards", "Guards", lambda _: [*map(values.guard, listed("guards"))]),
        min_devices=read("min_devices", "Smallest sample", values.number),
        roll_back="roll_back" in form,
    )
    plan = _given(
        model=model,
        version=version,
        name=form.get("name", "").strip(),
        partition=form.get("partition", "").strip() or None,
        products=listed("products"),
        force="force" in form,
        allow_unknown_tags="allow_unknown_tags" in form,
        target=target,
        phases=[found for n in range(1, MOST_PHASES + 1) if (found := phase(n))] or None,
        windows=read("windows", "Windows", _windows),
        max_concurrent=read("max_concurrent", "Downloads at once", values.number),
        retries=read("retries", "Retries", values.number),
        advance_percent=read("advance_percent", "Answers before a soak", values.percent),
        halt=halt,
    )
    return RolloutPlan.model_validate(plan)


def typed_pairs(text: str) -> dict[str, str]:
    """KEY=VALUE, on lines or between commas. A pair that has a line to itself may hold commas."""
    lines = [line for line in text.splitlines() if line.strip()]
    split = (values.split([line]) if line.count("=") > 1 else [line.strip(", ")] for line in lines)
    return values.pairs(pair for pairs in split for pair in pairs)


def phase_rows(form: Mapping[str, str]) -> int:
    """The rows that are in use, and a spare."""
    fields = "percent", "soak", "approval"
    used = [n for n in range(MOST_PHASES + 1) if any(form.get(f"{f}{n}") for f in fields)]
    return min(max(used, default=0) + 1, MOST_PHASES)


def _windows(text: str) -> list[dict[str, object]]:
    return [values.window(line) for line in text.splitlines() if line.strip()]


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
