"""Puts the checks together, for a target and for a device that has reported its abilities."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from blobtool.blob import Blob
from blobtool.check import memory, storage
from blobtool.check.findings import Arena, CheckReport, Finding
from blobtool.check.interface import check_interface, check_split
from blobtool.check.labels import check_label_order, check_labels
from blobtool.check.operators import check_operators
from blobtool.check.profile import built_in, runtime_named
from blobtool.check.quirks import check_quirks
from blobtool.check.shapes import check_input_shapes
from blobtool.check.target import CheckTarget, loose
from blobtool.check.weights import check_weights
from blobtool.model import Model, accelerator

if TYPE_CHECKING:
    from blobtool.release import Abilities, Partition

_MOST_TRIED_ARENA = 256 << 20


def check(
    blob: Blob,
    target: CheckTarget | None = None,
    old: Blob | None = None,
    model: Model | None = None,
    *,
    measure: bool = False,
) -> CheckReport:
    """Check a blob against a target, an earlier version, or both.

    A weights-only blob has no operators of its own. `model` is then the graph that it goes with.
    With `measure`, an installed TFLite Micro allocates the model, if that is the target's runtime.
    """
    model, arena = model or blob.model, None
    findings = check_model(blob, model)
    if target is not None:
        findings += _against_target(blob, model, target)
        arena = memory.arena_of(blob, model, target.runtime)
        if measure and model and _can_be_tried(model, target, findings):
            arena, refusals = _measure_in_runtime(model, arena)
            findings += refusals
        findings += memory.check_arena(arena, target.arena)
    if old is not None:
        findings += check_change(old, blob)
        if old.graph and blob.graph and not (target and target.accelerator):
            compiled_for = old.graph.accelerator, blob.graph.accelerator
            findings += storage.check_accelerator_change(*compiled_for)
    if any((found.code, found.severity) == ("classes", "error") for found in findings):
        findings = [found for found in findings if found.code != "labels"]  # It says the same.
    return _report(target.name if target else None, findings, arena if model else None)


def check_model(blob: Blob, model: Model | None = None) -> list[Finding]:
    """What is wrong with a blob wherever it runs."""
    model = model or blob.model
    stale = memory.check_stated_arena(blob, model)
    return [*check_weights(blob, model), *check_labels(blob), *stale]


def check_firmware(blob: Blob, abilities: "Abilities", partition: "Partition") -> list[Finding]:
    """What a device's receiver would let in, and its runtime then fail on or compute wrongly."""
    runtime = runtime_named(abilities.runtime or "")
    arena = memory.arena_of(blob, blob.model, runtime or abilities.runtime or None)
    findings = list(memory.check_arena(arena, partition.arena or abilities.arena or None))
    if runtime and blob.model:
        findings += _against_runtime(blob.model, built_in(runtime), abilities.operators is None)
    elif runtime and blob.graph and not abilities.format:
        findings.append(_unreadable(blob.graph.format, runtime))
    return findings


def check_change(old: Blob, new: Blob) -> list[Finding]:
    """What an application that was written for `old` would get wrong with `new`."""
    alone = set(check_labels(new))
    labels = [found for found in check_labels(new, old) if found not in alone]
    return [*_against_old(old, new), *labels, *check_label_order(old, new)]


def check_device(
    blob: Blob, abilities: "Abilities", partition: str | None = None, old: Blob | None = None
) -> CheckReport:
    """Errors are what the device would refuse or crash on. Changes from `old` only warn."""
    from blobtool.gate import decide

    findings = [f for f in decide(blob, abilities, partition).findings if f.code != "unchecked"]
    if old is not None:
        changes = (f for f in check_change(old, blob) if f.code != "unchecked")
        findings += (replace(finding, severity="warning") for finding in changes)
    return _report(abilities.product, findings)


def _report(target: str | None, findings: list[Finding], arena: Arena | None = None) -> CheckReport:
    errors_first = sorted(findings, key=lambda found: found.severity != "error")
    return CheckReport(target, tuple(errors_first), arena)


def _against_target(blob: Blob, model: Model | None, target: CheckTarget) -> Iterator[Finding]:
    if model is not None:
        yield from _against_kernels(model, target)
        if target.runtime == "tflite-micro":
            yield from check_input_shapes(model)
            yield from memory.check_variables(model, target.resource_variables)
        yield from storage.check_accelerator(accelerator(model), target)
        yield from storage.check_format(model, target)
    elif blob.in_place and target.runtime:
        yield _unreadable(blob.format, target.name)
    elif blob.graph is not None:
        yield from _against_listed_operators(blob.graph.required_operators, target)
        yield from storage.check_accelerator(blob.graph.accelerator, target)
    elif target.kernels is not None:
        message = "the blob holds no graph, so no operator was checked"
        yield Finding("warning", "unchecked", message, "For weights alone, add `--graph`")
    yield from storage.check_slot(blob, target.slot_size)
    yield from storage.check_alignment(blob, model, target)


def _unreadable(format: str, target: str) -> Finding:
    message = f"the blob is {format}, and {target} reads only .tflite and .circle models"
    advice = "Pack such a model, without `--raw`" if format == "raw" else "Convert the model"
    return Finding("error", "format", message, advice, found=format)


def _against_listed_operators(required: tuple[str, ...], target: CheckTarget) -> Iterator[Finding]:
    """For ONNX and ExecuTorch, of whose kernels only the names are known."""
    listed = set(map(loose, target.kernels or ()))
    for name in required if target.kernels is not None else ():
        if loose(name) not in listed:
            message = f"{name}: {target.name} has no kernel for it"
            advice = "Add it to the firmware, and to the profile under [kernels]"
            yield Finding("error", "operator", message, advice, name)


def _against_kernels(model: Model, target: CheckTarget) -> list[Finding]:
    findings = list(check_operators(model, target))
    refused = {place for found in findings if found.severity == "error" for place in found.places}
    return [*findings, *check_quirks(model, target, refused)]


def _against_runtime(model: Model, runtime: CheckTarget, claims_all: bool) -> Iterator[Finding]:
    """A device lists operators without types. Those come from the runtime that it names."""
    lacking = set(check_operators(model, runtime))
    for finding in _against_kernels(model, runtime):
        if claims_all and finding in lacking and finding.code != "per-channel":
            yield replace(finding, severity="warning")  # It may have kernels that were added.
        elif finding.code != "operator":  # The receiver goes by the firmware's own list.
            yield finding


def _can_be_tried(model: Model, target: CheckTarget, findings: list[Finding]) -> bool:
    """Whether the stock runtime stands for the target, and would have anything new to say."""
    stock = (built_in("tflite-micro").kernels or {}).keys() - target.own_kernels - {"ethos-u"}
    return (
        target.runtime == "tflite-micro"
        and all(operator.name in stock for operator in model.operators())
        and not any(found.severity == "error" or found.code == "encoding" for found in findings)
    )


def _measure_in_runtime(model: Model, arena: Arena) -> tuple[Arena, list[Finding]]:
    from blobtool.runtimes import RuntimeFailed, installed
    from blobtool.runtimes.arena import measure_arena

    room = 4 * (arena.estimate or 0) + (16 << 20)
    if "tflite-micro" not in installed() or room > _MOST_TRIED_ARENA:
        return arena, []
    try:
        return replace(arena, measured=measure_arena(model.data, room).total), []
    except RuntimeFailed as failure:
        advice = "Change the operator that it names, and convert the model again"
        return arena, [Finding("error", "allocation", str(failure).rstrip("."), advice)]


def _against_old(old: Blob, new: Blob) -> Iterator[Finding]:
    if old.graph and new.graph:
        yield from check_interface(old, new, old.graph, new.graph)
    elif old.in_place or new.in_place:
        message = "a raw blob's inputs and outputs cannot be compared"
        advice = "Name them with `--meta interface=...`, which devices check"
        yield Finding("warning", "unchecked", message, advice)
    else:
        yield from check_split(old, new)
