"""Whether the application that uses one model would understand the next.

A receiver cannot tell: it installs whatever meets the needs that its firmware states, and most
firmware states few. So the new model is compared with the one that runs, which is the best
evidence of what the application expects. Firmware that declares the new model's interface, where
the running model has another, has been rebuilt for it, and the comparison no longer applies.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from blobtool.blob import Blob
from blobtool.check import Finding, check_change
from blobtool.gate.receiver import ANY, short_hash
from blobtool.release import Needs, Partition, needs_of

_ADAPT = "Keep the old ones, or ship firmware that declares the new interface"


@dataclass(frozen=True)
class Outline:
    """What a device says about a running model whose blob is not at hand. None: it cannot tell."""

    needs: Needs | None = None
    has_settings: bool | None = None
    """Whether the blob has keys, files, a self-test or packing options."""
    inherit: bool = False
    """Whether the new blob is a bare model, which was meant to take over those settings."""


def check_succession(
    new: Blob,
    running: Blob | Outline | None,
    target: Partition | None = None,
    accelerator: str | None = None,
) -> list[Finding]:
    """`target` and `accelerator` are what the firmware states, if a device is there to ask."""
    if running is None and target and target.active not in (None, new.sha256):
        running = Outline()
    if running == new:
        return []
    after = needs_of(new)
    before = needs_of(running) if isinstance(running, Blob) else (running or Outline()).needs
    changes: list[Finding] = []
    settings: list[Finding] = []
    if isinstance(running, Blob):
        changes = [change for change in check_change(running, new) if change.code != "unchecked"]
        settings += _dropped_settings(running, new)
    elif running:
        changes += _compare_hashes(before, after)
        settings += _unknown_settings(running)
    if target and _declares(target, before or Needs(), after):
        changes = [c for c in changes if c.code == "labels" or c.severity == "warning"]
    return [*changes, *_idle_accelerator(before, after, accelerator), *settings]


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
    if before is None or not (before.io and after.io):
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
    kept = {*new.keys, *new.attachments}
    lost = sorted({*old.keys, *old.attachments} - kept)
    if old.probe and not new.probe:
        lost.append("the self-test")
    if lost:
        message = f"the running blob has what the new one lacks: {', '.join(lost)}"
        advice = "To keep them, pack with `--like OLD.blob`. An arena must be measured again"
        yield Finding("warning", "settings", message, advice)


def _unknown_settings(running: Outline) -> Iterator[Finding]:
    if not running.inherit or running.has_settings is False:
        return
    advice = "Make a blob with `blobtool pack MODEL --like OLD.blob`, and send that"
    if running.has_settings:
        message = (
            "the device's blob has keys, files, a self-test or packing options, and is unknown "
            "here, so they would be dropped"
        )
        yield Finding("error", "settings", message, advice)
    else:
        message = (
            "the device's blob is unknown here, so any keys, files and self-test that it has are "
            "not carried over"
        )
        yield Finding("warning", "settings", message, advice)
