"""What changes between two versions that an application would not notice, and get wrong."""

from collections.abc import Iterator

from blobtool.blob import Blob
from blobtool.check.findings import Finding
from blobtool.check.labels import labels_of
from blobtool.model import Model, Tensor

_ADAPT = "Keep the old one, or ship the model together with firmware that expects the new one"


def check_interface(old: Blob, new: Blob, before: Model, after: Model) -> Iterator[Finding]:
    for kind, was, now in (
        ("input", before.inputs, after.inputs),
        ("output", before.outputs, after.outputs),
    ):
        if len(was) != len(now):
            message = f"the model had {len(was)} {kind}s, and now has {len(now)}"
            yield Finding("error", kind, message, _ADAPT)
            continue
        yield from _order(kind, was, now)
        for number, (a, b) in enumerate(zip(was, now, strict=True)):
            title = f"{kind} {number} ({b.name})"
            if kind == "output" and _only_classes_differ(a, b):
                yield _classes(title, a.shape[-1], b.shape[-1], old, new)
            elif (a.dtype, a.shape) != (b.dtype, b.shape):
                yield Finding(
                    "error", kind, f"{title} was {_form(a)}, and is now {_form(b)}", _ADAPT
                )
            if a.dtype == b.dtype and (grids := (_grid(a, before), _grid(b, after)))[0] != grids[1]:
                yield _requantized(kind, title, *grids)


def check_split(old: Blob, new: Blob) -> Iterator[Finding]:
    """Firmware that takes weights-only blobs has the old graph compiled in."""
    if old.graph_hash != new.graph_hash:
        message = "the weights are for another graph than the old ones"
        yield Finding("error", "graph", message, "Build the firmware with the new graph")
    elif old.quantization_hash != new.quantization_hash:
        message = "the scales or zero points changed, and a compiled-in graph has the old ones"
        advice = "Read them from the blob's table, or build the firmware with the new graph"
        yield Finding("warning", "scales", message, advice)


def _order(kind: str, was: list[Tensor], now: list[Tensor]) -> Iterator[Finding]:
    before, after = [tensor.name for tensor in was], [tensor.name for tensor in now]
    if before != after and sorted(before) == sorted(after):
        message = f"the {kind}s were in the order {', '.join(before)}, and now {', '.join(after)}"
        yield Finding("error", kind, message, _ADAPT)


def _only_classes_differ(a: Tensor, b: Tensor) -> bool:
    alike = (a.dtype, len(a.shape), a.shape[:-1]) == (b.dtype, len(b.shape), b.shape[:-1])
    return alike and a.shape != b.shape


def _classes(title: str, before: int, after: int, old: Blob, new: Blob) -> Finding:
    message = f"{title} had {before} classes, and now has {after}"
    was, now = labels_of(old), labels_of(new)
    if any(len(labels) == after for labels in now):
        advice = "The blob's labels match. Make sure that the application reads their number"
        return Finding("warning", "classes", message, advice)
    if not now:
        message += ", and the blob has no labels"
    elif was == now:
        message += f", with the same {len(now[0])} labels"
    else:
        message += f", with {len(now[0])} labels"
    advice = f"Pack it with `--attach labels.txt` for {after} classes, and read the labels there"
    return Finding("error", "classes", message, advice)


def _requantized(kind: str, title: str, before: str, after: str) -> Finding:
    message = f"the quantization of {title} was {before}, and is now {after}"
    advice = (
        "Make sure that the application reads both from the model, and has no constants for them"
    )
    return Finding("warning", f"{kind}-quantization", message, advice)


def _form(tensor: Tensor) -> str:
    return f"{tensor.dtype} {list(tensor.shape)}"


def _grid(tensor: Tensor, model: Model) -> str:
    grid = tensor.quantization
    if grid is None or not grid.scale.size or "float" in tensor.dtype:
        return "none"
    scales = " ".join(f"{scale:.9g}" for scale in grid.scales(model.data))
    return f"scale {scales} with zero point {' '.join(map(str, grid.zero_points(model.data)))}"
