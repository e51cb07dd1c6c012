"""Whether a blob fits a target: its slot, alignment, accelerator and format."""

from collections.abc import Iterator

from blobtool.blob import Blob
from blobtool.check.findings import Finding
from blobtool.check.target import CheckTarget
from blobtool.model import Model, accelerator, dtype_bits

_ETHOS_ALIGNMENT = 16


def check_slot(blob: Blob, slot_size: int | None) -> Iterator[Finding]:
    if slot_size is not None and len(blob.data) > slot_size:
        message = f"the blob has {len(blob.data):,} bytes, and the slot holds {slot_size:,}"
        advice = f"Make the model {len(blob.data) - slot_size:,} bytes smaller, or the slot larger"
        yield Finding("error", "slot", message, advice, found=len(blob.data), expected=slot_size)


def check_alignment(blob: Blob, model: Model | None, target: CheckTarget) -> Iterator[Finding]:
    least = max(target.alignment or 1, _ETHOS_ALIGNMENT if model and accelerator(model) else 1)
    wanted = [(t, max(least, min(dtype_bits(t.dtype) // 8, 8))) for t in blob.tensors]
    if astray := [(t, unit) for t, unit in wanted if t.data.offset % unit]:
        unit = max(unit for _, unit in astray)
        others = f" and {len(astray) - 1} more are" if len(astray) > 1 else " is"
        message = f"the tensor {astray[0][0].name}{others} not aligned to {unit} bytes"
        yield Finding("error", "alignment", message, f"Pack the model with `--align {unit}`")


def check_accelerator(compiled: str | None, target: CheckTarget) -> Iterator[Finding]:
    present = target.accelerator
    recompile = f"Run Vela on the original model with `--accelerator-config {present}`"
    if compiled is None:
        if present not in (None, "none"):
            message = f"the model was not compiled by Vela, so it leaves the {present} idle"
            yield Finding("warning", "accelerator", message, recompile)
    elif present is None:
        message = f"ethos-u: Vela compiled the model for {compiled}, and it runs on nothing else"
        advice = 'State the board\'s in a profile, like accelerator = "ethos-u55-128"'
        yield Finding("warning", "accelerator", message, advice, "ethos-u")
    elif compiled != present:
        message = f"ethos-u: Vela compiled the model for {compiled}, and the target has {present}"
        advice = "Use the model as it was before Vela" if present == "none" else recompile
        yield Finding("error", "accelerator", message, advice, "ethos-u")


def check_accelerator_change(before: str | None, after: str | None) -> Iterator[Finding]:
    """Where nothing states the board's accelerator, the model that ran on it tells."""
    if before and after != before:
        outcome = f"for the {after}" if after else "would leave it idle"
        message = f"the old model is compiled for the {before}, and this one {outcome}"
        advice = f"Run Vela on the original model with `--accelerator-config {before}`"
        yield Finding("error", "accelerator", message, advice, found=after, expected=before)


def check_format(model: Model, target: CheckTarget) -> Iterator[Finding]:
    if target.formats and model.format not in target.formats:
        message = f"the model is {model.format}, and {target.name} is made for {target.formats[0]}"
        advice = "It reads what the two share, unless the firmware tests the identifier or version"
        yield Finding("warning", "format", message, advice)
