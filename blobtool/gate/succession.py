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
from blobtool.check.labels import labels_of
from blobtool.check.storage import check_accelerator_change
from blobtool.gate.receiver import ANY, short_hash
from blobtool.release import Needs, Partition, needs_of

_ADAPT = "Keep the old inputs and outputs, or ship firmware that declares the new interface"
_KEEP_SETTINGS = (
    "To keep the settings, sign or flash the blob from `blobtool pack MODEL --like OLD.blob`"
)
_COMPARE = "Compare them with `blobtool check NEW --against OLD`"


@dataclass(frozen=True)
class Outline:
    """What a device says about a running model whose blob is not at hand. None: it cannot tell."""

    needs: Needs | None = None
    settings: tuple[str, ...] | None = None
    """The kinds of settings that the blob has, in words, such as "keys" and "a self-test"."""


def check_succession(
    new: Blob | Needs,
    running: Blob | Outline | None,
    target: Partition | None = None,
    accelerator: str | None = None,
    *,
    inherit: bool = False,
) -> list[Finding]:
    """`target` and `accelerator` are what the firmware states, if a device is there to ask.

    `inherit` says that the user gave a bare model, which is meant to take over the running one's
    settings. To lose them is then an error, where a blob is taken to be as its maker wanted it.
    """
    if running == new:
        return []
    before, after = _needs(running), _needs(new) or Needs()
    changes: list[Finding] = []
    settings: list[Finding] = []
    if isinstance(running, Blob) and isinstance(new, Blob):
        changes += check_change(running, new)
        if running.options.raw and new.options.raw:  # To say so on every update would help nobody.
            changes = [change for change in changes if change.code != "unchecked"]
        settings += _dropped_settings(running, new, inherit)
    elif running:
        changes += _compare_hashes(before, after)
        if isinstance(running, Outline) and isinstance(new, Blob):
            changes += _unknown_order(running, new)
            settings += _unknown_settings(running, new, inherit)
    if target and _declares(target, before or Needs(), after):
        changes = [c for c in changes if c.code == "labels" or c.severity == "warning"]
    return [*changes, *_accelerator(before, after, accelerator), *settings]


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
        yield Finding("warning", "unchecked", message, _COMPARE)
    elif before.io != after.io:
        message = "the model's inputs or outputs differ from those of the one that the device runs"
        yield Finding("error", "io", message, _ADAPT, found=after.io, expected=before.io)


def _unknown_order(running: Outline, new: Blob) -> Iterator[Finding]:
    """What may have changed places without changing anything that a device reports."""
    unseen = []
    may_have_labels = running.settings is None or {"keys", "attached files"} & {*running.settings}
    # Labels that are not among the settings are in the model itself, where no report shows them.
    if labels_of(new) and (may_have_labels or not (new.keys or new.attachments)):
        unseen.append("labels")
    for kind in ("inputs", "outputs") if new.graph else ():
        forms = [(port.dtype, port.shape) for port in getattr(new.graph, kind)]
        if len(set(forms)) < len(forms):
            unseen.append(kind)
    if unseen:
        message = (
            f"the device's blob is unknown here, so the order of the {' and '.join(unseen)} "
            "could not be compared"
        )
        yield Finding("warning", "unchecked", message, _COMPARE)


def _accelerator(before: Needs | None, after: Needs, present: str | None) -> Iterator[Finding]:
    if after.io is None:  # Without a graph, there is no telling.
        return
    is_stated = present not in (None, "", ANY)
    if after.accelerator and is_stated:  # The receiver compares those.
        return
    if before:
        yield from check_accelerator_change(before.accelerator, after.accelerator)
    elif is_stated:
        message = f"the model was not compiled by Vela, so it leaves the {present} idle"
        advice = f"Run Vela on it with `--accelerator-config {present}`"
        yield Finding("warning", "accelerator", message, advice, expected=present)


def _dropped_settings(old: Blob, new: Blob, inherit: bool) -> Iterator[Finding]:
    lost = sorted({*inheritable(old.keys), *old.attachments} - {*new.keys, *new.attachments})
    if old.probe and not new.probe:
        lost.append("the self-test")
    if lost:
        message = f"the new blob drops what the old one has: {', '.join(lost)}"
        severity: Severity = "error" if inherit else "warning"
        yield Finding(severity, "settings", message, _KEEP_SETTINGS)
    if old.measured_arena and not new.measured_arena:
        message = "the old blob's measured arena does not pass to this model"
        yield Finding("warning", "settings", message, "Measure it, and pack with `--meta arena=N`")


def _unknown_settings(running: Outline, new: Blob, inherit: bool) -> Iterator[Finding]:
    if running.settings is None and inherit:
        message = (
            "the device's blob is unknown here, so any keys, files and self-test that it has are "
            "not carried over"
        )
        yield Finding("warning", "settings", message, _KEEP_SETTINGS)
    elif running.settings and inherit:
        message = (
            f"the device's blob has {' and '.join(running.settings)}, which cannot be carried "
            "over, since it is unknown here"
        )
        yield Finding("error", "settings", message, _KEEP_SETTINGS)
    elif running.settings:
        kept = {"keys": new.keys, "attached files": new.attachments, "a self-test": new.probe}
        if lost := [kind for kind in kept if kind in running.settings and not kept[kind]]:
            message = f"the new blob drops what the device's has: {' and '.join(lost)}"
            yield Finding("warning", "settings", message, _KEEP_SETTINGS)
        if unseen := [k for k in ("keys", "attached files") if k in running.settings and kept[k]]:
            message = (
                f"the device's blob is unknown here, so the new one may lack some of its "
                f"{' and '.join(unseen)}"
            )
            yield Finding("warning", "settings", message, _KEEP_SETTINGS)
