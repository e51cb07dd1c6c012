"""Puts the checks together, for a target and for a device that has reported its abilities."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from blobtool.blob import Blob
from blobtool.check import storage
from blobtool.check.findings import Finding, Report
from blobtool.check.interface import check_interface, check_split
from blobtool.check.operators import check_operators
from blobtool.check.profile import built_in, runtime_named
from blobtool.check.quirks import check_quirks
from blobtool.check.target import Target
from blobtool.check.weights import check_weights
from blobtool.model import Model

if TYPE_CHECKING:
    from blobtool.release import Abilities, Partition


def check(
    blob: Blob, target: Target | None = None, old: Blob | None = None, model: Model | None = None
) -> Report:
    """Check a blob against a target, an earlier version, or both.

    A weights-only blob has no operators of its own. `model` is then the graph that it goes with.
    """
    findings: list[Finding] = []
    if target is not None:
        findings += _against_target(blob, model or blob.model, target)
    if old is not None:
        findings += check_change(old, blob)
    findings += check_model(blob, model)
    return _report(target.name if target else None, findings)


def check_model(blob: Blob, model: Model | None = None) -> list[Finding]:
    """What is wrong with a blob wherever it runs."""
    return [*check_weights(blob, model or blob.model)]


def check_firmware(blob: Blob, abilities: "Abilities", partition: "Partition") -> list[Finding]:
    """What a device's receiver would let in, and its runtime then fail on or compute wrongly."""
    if blob.model is None:
        return []
    return list(_against_runtime(blob.model, abilities))


def check_change(old: Blob, new: Blob) -> list[Finding]:
    """What an application that was written for `old` would get wrong with `new`."""
    return list(_against_old(old, new))


def check_device(
    blob: Blob, abilities: "Abilities", partition: str | None = None, old: Blob | None = None
) -> Report:
    """Errors are what the device would refuse or crash on. Changes from `old` only warn."""
    from blobtool.gate import decide

    findings = [f for f in decide(blob, abilities, partition).findings if f.code != "unchecked"]
    if old is not None:
        changes = (f for f in _against_old(old, blob) if f.code != "unchecked")
        findings += (replace(finding, severity="warning") for finding in changes)
    return _report(abilities.product, findings)


def _report(target: str | None, findings: list[Finding]) -> Report:
    return Report(target, tuple(sorted(findings, key=lambda found: found.severity != "error")))


def _against_target(blob: Blob, model: Model | None, target: Target) -> Iterator[Finding]:
    if model is not None:
        yield from _against_kernels(model, target)
        yield from storage.check_accelerator(model, target)
        yield from storage.check_format(model, target)
    elif blob.format == "raw" and target.runtime:
        message = f"the blob is raw, and {target.name} reads only .tflite and .circle models"
        yield Finding("error", "format", message, "Pack such a model, without `--raw`")
    elif target.kernels is not None:
        message = "the blob holds no graph, so no operator was checked"
        yield Finding("warning", "unchecked", message, "For weights alone, add `--graph`")
    yield from storage.check_slot(blob, target.slot_size)
    yield from storage.check_alignment(blob, model, target)
    yield from storage.check_arena(blob, model, target.arena)


def _against_kernels(model: Model, target: Target) -> Iterator[Finding]:
    yield from check_operators(model, target)
    yield from check_quirks(model, target)


def _against_runtime(model: Model, abilities: "Abilities") -> Iterator[Finding]:
    """A device lists operators without types. Those come from the runtime that it names."""
    runtime = runtime_named(abilities.runtime or "")
    if runtime is None:
        return
    for finding in _against_kernels(model, built_in(runtime)):
        if abilities.operators is None:  # It claims to run everything, and may be right.
            yield replace(finding, severity="warning")
        elif finding.code != "operator":
            yield finding


def _against_old(old: Blob, new: Blob) -> Iterator[Finding]:
    if old.model and new.model:
        yield from check_interface(old, new, old.model, new.model)
    elif "raw" in (old.format, new.format):
        message = "a raw blob's inputs and outputs cannot be compared"
        advice = "Name them with `--meta interface=...`, which devices check"
        yield Finding("warning", "unchecked", message, advice)
    else:
        yield from check_split(old, new)
