"""Whether the application that uses one model would understand the next.

A receiver cannot tell: it installs whatever meets the needs that its firmware states, and most
firmware states few. So the new model is compared with the one that runs, which is the best
evidence of what the application expects. Firmware that declares the new model's interface, where
the running model has another, has been rebuilt for it, and the comparison no longer applies.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from blobtool.blob import Blob
from blobtool.blob.keys import inheritable
from blobtool.check import Finding, check_change
from blobtool.check.findings import Severity
from blobtool.gate.receiver import ANY, short_hash
from blobtool.release import Needs, Partition, needs_of

_ADAPT = "Keep the old ones, or ship firmware that declares the new interface"
_KEEP_SETTINGS = "To keep them, make the blob with `blobtool pack MODEL --like OLD.blob`"


@dataclass(frozen=True)
class Outline:
    """What a device says about a running model whose blob is not at hand. None: it cannot tell."""

    needs: Needs | None = None
    settings: tuple[str, ...] | None = None
    """The kinds of settings that the blob has, in words, such as "keys" and "a self-test"."""
    inherit: bool = False
    """Whether the new blob is a bare model, which was meant to take over those settings."""


def check_succession(
    new: Blob | Needs,
    running: Blob | Outline | None,
    target: Partition | None = None,
    accelerator: str | None = None,
) -> list[Finding]:
    """`target` and `accelerator` are what the firmware states, if a device is there to ask."""
    if running == new:
        return []
    before, after = _needs(running), _needs(new) or Needs()
    changes: list[Finding] = []
    settings: list[Finding] = []
    if isinstance(running, Blob) and isinstance(new, Blob):
        changes += check_change(running, new)
        if running.options.raw and new.options.raw:  # To say so on every update would help nobody.
            changes = [change for change in changes if change.code != "unchecked"]
        settings += _dropped_settings(running, new)
    elif running:
        changes += _compare_hashes(before, after)
        if isinstance(running, Outline) and isinstance(new, Blob):
            settings += _unknown_settings(running, new)
    if target and _declares(target, before or Needs(), after):
        changes = [c for c in changes if c.code == "labels" or c.severity == "warning"]
    return [*changes, *_idle_accelerator(before, after, accelerator), *settings]


def _needs(model: Blob | Outline | Needs | None) -> Needs | None:
    if isinstance(model, Blob):
        return needs_of(model)
    return model.needs if isinstance(model, Outline) else model


def _declares(target: Partition, before: Needs, after: Needs) -> bool:
    """A value that the running model has too says nothing about what changed."""
    return any(
        new is not None and stated == new != old
        for stated, old, new in (
            (target.interface, before.interface, after.interface),
            (short_hash(target.io), before.io, after.io),
            (short_hash(target.graph), before.graph, after.graph),
        )
    )


def _compare_hashes(before: Needs | None, after: Needs) -> Iterator[Finding]:
    if before and before.graph and after.graph:
        if before.graph != after.graph:
            message = "the weights are for another graph than those that the device runs"
            yield Finding("error", "graph", message, "Build the firmware with the new graph")
    elif before is None or not (before.io and after.io):
        message = "the device's model is unknown here, so inputs and outputs were not compared"
        advice = "Compare them with `blobtool check NEW --against OLD`"
        yield Finding("warning", "unchecked", message, advice)
    elif before.io != after.io:
        message = "the model's inputs or outputs differ from those of the one that the device runs"
        yield Finding("error", "io", message, _ADAPT, found=after.io, expected=before.io)


def _idle_accelerator(before: Needs | None, after: Needs, present: str | None) -> Iterator[Finding]:
    if after.accelerator or after.io is None:  # Without a graph, there is no telling.
        return
    advice = "Run Vela on it with `--accelerator-config {}`"
    if before and (used := before.accelerator):
        message = f"the running model is compiled for the {used}, and this one would leave it idle"
        yield Finding("error", "accelerator", message, advice.format(used), expected=used)
    elif before is None and present not in (None, "", ANY):
        message = f"the model was not compiled by Vela, so it leaves the {present} idle"
        yield Finding("warning", "accelerator", message, advice.format(present), expected=present)


def _dropped_settings(old: Blob, new: Blob) -> Iterator[Finding]:
    lost = sorted({*inheritable(old.keys), *old.attachments} - {*new.keys, *new.attachments})
    if old.probe and not new.probe:
        lost.append("the self-test")
    if lost:
        message = f"the new blob drops what the old one has: {', '.join(lost)}"
        yield Finding("warning", "settings", message, _KEEP_SETTINGS)
    if old.measured_arena and not new.measured_arena:
        message = "the old blob's measured arena does not pass to this model"
        yield Finding("warning", "settings", message, "Measure it, and pack with `--meta arena=N`")


def _unknown_settings(running: Outline, new: Blob) -> Iterator[Finding]:
    if running.settings is None and running.inherit:
        message = (
            "the device's blob is unknown here, so any keys, files and self-test that it has are "
            "not carried over"
        )
        yield Finding("warning", "settings", message, _KEEP_SETTINGS)
    elif running.settings and not (new.keys or new.attachments or new.probe):
        message = (
            f"the device's blob has {' and '.join(running.settings)}. It is unknown here, "
            "so its settings are not carried over"
        )
        severity: Severity = "error" if running.inherit else "warning"
        yield Finding(severity, "settings", message, _KEEP_SETTINGS)
