"""What changes between two versions that an application would not notice, and get wrong."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from blobtool.blob import Blob
from blobtool.check.findings import Finding
from blobtool.check.kernels import signature_of
from blobtool.check.labels import labels_of
from blobtool.formats import Graph
from blobtool.model import Model, Table, Tensor
from blobtool.model.arena import resource_variables

_ADAPT = "Keep the old one, or ship the model together with firmware that expects the new one"
_SIGNATURES, _SIGNATURE_SUBGRAPH = 7, 4


def check_interface(old: Blob, new: Blob, before: Graph, after: Graph) -> Iterator[Finding]:
    if before.format != after.format and not (old.model and new.model):
        message = f"the model's format was {before.format}, and is now {after.format}"
        yield Finding(
            "error", "format", message, _ADAPT, found=after.format, expected=before.format
        )
        return
    for kind, was, now in (
        ("input", before.inputs, after.inputs),
        ("output", before.outputs, after.outputs),
    ):
        if len(was) != len(now):
            message = f"the model had {len(was)} {kind}s, and now has {len(now)}"
            yield Finding("error", kind, message, _ADAPT, found=len(now), expected=len(was))
        elif after.format == "executorch-data":
            yield from _named_weights(was, now)
        else:
            yield from _order(kind, _namings(old, kind, was), _namings(new, kind, now), now)
            for number, (a, b) in enumerate(zip(was, now, strict=True)):
                yield from _port(kind, f"{kind} {number} ({b.name})", a, b, old, new)
    if old.model and new.model:
        yield from _runtime_demands(old.model, new.model)


def check_split(old: Blob, new: Blob) -> Iterator[Finding]:
    """Firmware that takes weights-only blobs has the old graph compiled in."""
    if old.graph_hash != new.graph_hash:
        message = "the weights are for another graph than the old ones"
        yield Finding("error", "graph", message, "Build the firmware with the new graph")
    elif old.quantization_hash != new.quantization_hash:
        message = "the scales or zero points changed, and a compiled-in graph has the old ones"
        advice = "Read them from the blob's table, or build the firmware with the new graph"
        yield Finding("warning", "scales", message, advice)


def _named_weights(was: Sequence[Tensor], now: Sequence[Tensor]) -> Iterator[Finding]:
    """An ExecuTorch program finds its weights in a .ptd by name, in whatever order."""
    forms = {tensor.name: _form(tensor) for tensor in now}
    for tensor in was:
        if (form := forms.get(tensor.name, "missing")) != _form(tensor):
            message = f"the tensor {tensor.name} was {_form(tensor)}, and is now {form}"
            advice = "Ship it together with the program that it was exported with"
            yield Finding("error", "input", message, advice, tensor=tensor.name, found=form)
            return


def _namings(blob: Blob, kind: str, ports: Sequence[Tensor]) -> list[list[str]]:
    """The ports' names, the surer first: a signature's keys outlive a converter's tensor names."""
    names = [re.sub(r"^serving_default_(.*?)(?::0)?$", r"\1", port.name) for port in ports]
    for signature in Table.root(blob.data).tables(_SIGNATURES) if blob.model else ():
        if signature.scalar(_SIGNATURE_SUBGRAPH, "I") == 0:
            entries = signature.tables(0 if kind == "input" else 1)
            keys = {entry.scalar(1, "I"): entry.string(0) for entry in entries}
            if all(port.index in keys for port in ports):
                return [[keys[port.index] for port in ports], names]
    return [names]


def _order(
    kind: str, was: list[list[str]], now: list[list[str]], ports: Sequence[Tensor]
) -> Iterator[Finding]:
    for before, after in product(was, now):
        if len(set(before)) == len(before) == len(set(after)):
            common = set(before) & set(after)
            if [n for n in before if n in common] != [n for n in after if n in common]:
                old, new = ", ".join(before), ", ".join(after)
                message = f"the {kind}s were in the order {old}, and now {new}"
                yield Finding("error", kind, message, _ADAPT, found=new, expected=old)
                return
            if before == after:
                return
    if len(set(map(_form, ports))) < len(ports) and was != now:
        message = f"the {kind}s have other names now, so their order could not be compared"
        yield Finding("warning", "order", message, "Make sure that each is in its old place")


def _port(kind: str, title: str, a: Tensor, b: Tensor, old: Blob, new: Blob) -> Iterator[Finding]:
    if kind == "output" and _only_classes_differ(a, b):
        yield _classes(title, a.shape[-1], b, old, new)
    elif (was := _form(a)) != (now := _form(b)):
        message = f"{title} was {was}, and is now {now}"
        yield Finding("error", kind, message, _ADAPT, tensor=b.name, found=now, expected=was)
    if a.dtype == b.dtype and (was := _grid(a, old)) != (now := _grid(b, new)):
        message = f"the quantization of {title} was {was}, and is now {now}"
        advice = "Make sure that the application reads both from the model, and not from constants"
        code = f"{kind}-quantization"
        yield Finding("warning", code, message, advice, tensor=b.name, found=now, expected=was)


def _only_classes_differ(a: Tensor, b: Tensor) -> bool:
    alike = (a.dtype, len(a.shape), a.shape[:-1]) == (b.dtype, len(b.shape), b.shape[:-1])
    return alike and a.shape != b.shape and min(a.shape[-1], b.shape[-1]) > 0


def _classes(title: str, before: int, output: Tensor, old: Blob, new: Blob) -> Finding:
    after = output.shape[-1]
    message = f"{title} had {before} classes, and now has {after}"
    was, now = labels_of(old), labels_of(new)
    advice = f"Pack it with `--attach labels.txt` for {after} classes, and read the labels there"
    finding = Finding("error", "classes", message, advice, None, (), output.name, after, before)
    if any(len(labels) == after for labels in now):
        advice = "The blob's labels match. Make sure that the application reads their number"
        return replace(finding, severity="warning", advice=advice)
    if not now:
        return replace(finding, message=f"{message}, and the blob has no labels")
    return replace(
        finding, message=f"{message}, with {'the same ' * (was == now)}{len(now[0])} labels"
    )


def _runtime_demands(before: Model, after: Model) -> Iterator[Finding]:
    """What the old model never asked of the runtime, and no device reports on."""
    was, now = _dense_scales(before), _dense_scales(after)
    if "per-channel" in now - was:
        message = (
            f"FULLY_CONNECTED {'went from per-tensor to' if was else 'now has'} per-channel "
            "scales, which older builds of TFLite Micro compute wrongly, without an error"
        )
        advice = (
            "Unless the firmware's is known to take them, convert the model again with "
            "_experimental_disable_per_channel_quantization_for_dense_layers"
        )
        yield Finding("warning", "per-channel", message, advice, "FULLY_CONNECTED")
    if (needed := resource_variables(after)) > (had := resource_variables(before)):
        message = f"the model had {had} resource variables, and now has {needed}"
        advice = "Make sure that the firmware creates that many"
        yield Finding("warning", "variables", message, advice, found=needed, expected=had)


def _dense_scales(model: Model) -> set[str]:
    dense = (operator for operator in model.operators() if operator.name == "FULLY_CONNECTED")
    kinds = (signature_of(operator, model.subgraphs[operator.subgraph]) for operator in dense)
    return {kind.scales for kind in kinds if kind.scales}


def _form(tensor: Tensor) -> str:
    return f"{tensor.dtype} {list(tensor.shape)}"


def _grid(tensor: Tensor, blob: Blob) -> str:
    grid = tensor.quantization
    if grid is None or not grid.scale.size or "float" in tensor.dtype:
        return "none"
    scales = " ".join(f"{scale:.9g}" for scale in grid.scales(blob.data))
    return f"scale {scales} with zero point {' '.join(map(str, grid.zero_points(blob.data)))}"
