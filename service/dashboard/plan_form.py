"""A rollout's plan from the fields of its form, which are written as on the command line."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from itertools import pairwise
from typing import Any
from zoneinfo import available_timezones

from blobtool import values
from blobtool.api.rollouts import RolloutPlan, Target
from service.dashboard.forms import FormReader, Location, typed_pairs

MOST_PHASES = 20
ORDERS = "clear", "retire-key"
_HALT_SHARES = "failed_percent", "reverted_percent", "silent_percent"
_ENDS_IN_A_TIME = re.compile(r":\d\d\s*$")
_FIELD_FOR = {
    "model": "version",
    "metrics": "guards",
    "silence_seconds": "silence",
    "soak_seconds": "soak",
}
"""Where a field's name is not the plan's."""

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


def plan_from(
    fields: Mapping[str, str], unknown_among: Callable[[list[str]], list[str]] = lambda tags: []
) -> RolloutPlan:
    """A field that is left empty takes the API's default."""
    form = FormReader(fields)
    phases = _phases(form)
    plan = _given(
        **_subject(form),
        name=form.text("name"),
        partition=form.text("partition") or None,
        products=form.listed("products"),
        force=form.is_ticked("force"),
        allow_unknown_tags=form.is_ticked("allow_unknown_tags"),
        target=_target(form, unknown_among),
        phases=list(phases.values()) or None,
        windows=form.read("windows", partial(_windows, form)),
        max_concurrent=form.read("max_concurrent", values.number),
        retries=form.read("retries", values.number),
        advance_percent=form.read("advance_percent", values.percent),
        halt=_halt_rules(form),
    )
    return form.finish(RolloutPlan, plan, partial(_field_at, list(phases)))


def phase_rows(form: Mapping[str, str]) -> int:
    """The rows that are in use, and a spare."""
    fields = "percent", "soak", "approval"
    used = [n for n in range(MOST_PHASES + 1) if any(form.get(f"{f}{n}") for f in fields)]
    return min(max(used, default=0) + 1, MOST_PHASES)


def _subject(form: FormReader) -> dict[str, str]:
    order = form.text("order")
    if order == "retire-key":
        return {"action": order, "key": form.text("key")}
    if order == "clear" and not form.text("partition"):
        form.refuse("partition", "Name the partition to clear.")
    return {"action": order} if order in ORDERS else form.version()


def _target(form: FormReader, unknown_among: Callable[[list[str]], list[str]]) -> dict[str, Any]:
    tags = {name: form.listed(name) for name in ("tags", "any_tags", "exclude_tags")}
    excluded = form.check(Target, {"exclude_tags": tags["exclude_tags"]})
    must_exist = (
        excluded.exclude_tags if excluded and not form.is_ticked("allow_unknown_tags") else []
    )
    if odd := unknown_among(must_exist):
        form.refuse(
            "exclude_tags",
            f"No device has the tag {odd[0]}. Check its spelling, or tick “Exclude tags that no "
            "device has yet”.",
        )
    return _given(**tags, attributes=form.read("attributes", typed_pairs))


def _phases(form: FormReader) -> dict[int, dict[str, Any]]:
    """By the number of their row."""
    rows = {
        row: _given(
            percent=form.read(f"percent{row}", values.percent),
            soak_seconds=form.read(f"soak{row}", values.seconds),
            approval=form.is_ticked(f"approval{row}") or None,
        )
        for row in range(1, MOST_PHASES + 1)
    }
    shares = [(row, phase["percent"]) for row, phase in rows.items() if "percent" in phase]
    for (_, earlier), (row, share) in pairwise(shares):
        if share <= earlier < 100 or earlier == 100:
            form.refuse(f"percent{row}", f"Give more than the {earlier:g}% of the phase before.")
            rows[row] = {}
    return {row: phase for row, phase in rows.items() if phase}


def _halt_rules(form: FormReader) -> dict[str, Any]:
    return _given(
        **{name: form.read(name, values.percent) for name in _HALT_SHARES},
        silence_seconds=form.read("silence", values.seconds),
        metrics=form.read("guards", lambda _: [*map(values.guard, form.listed("guards"))]),
        min_devices=form.read("min_devices", values.number),
        roll_back=form.is_ticked("roll_back"),
    )


def _windows(form: FormReader, text: str) -> list[dict[str, object]]:
    """A window without a zone of its own takes the form's. None is ever assumed."""
    windows, zone = [], form.text("timezone")
    for line in filter(str.strip, text.splitlines()):
        windows.append(values.window(line))
        if _ENDS_IN_A_TIME.search(line):
            if zone in available_timezones():
                windows[-1]["timezone"] = zone
            else:
                form.refuse(
                    "timezone", "Name the windows' time zone, such as Europe/Berlin or UTC."
                )
    return windows


def _field_at(rows: list[int], location: Location) -> str:
    match location:
        case "phases", int(index), str(name), *_:
            return f"{_FIELD_FOR.get(name, name)}{rows[index]}"
        case "phases", *_:
            return f"percent{rows[-1]}"
        case ("target" | "halt", name, *_) | (name, *_):
            return _FIELD_FOR.get(str(name), str(name))
    return "key"


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
