"""Whether a model fits a firmware's tensor arena, and has the resource variables that it needs.

Only the activations are known for certain, so only they make an error. The runtime's records come
on top, and depend on its version and its build. They are estimated, or measured on this computer,
and make a warning.
"""

from collections.abc import Iterator

from blobtool.blob import Blob
from blobtool.check.findings import Arena, Finding
from blobtool.model import Model, arena_lower_bound
from blobtool.model.arena import arena_estimate, least_arena, resource_variables

_TIGHT = 0.9
_MEASURE = "Measure it with `arena_used_bytes()`, and pack with `--meta arena=N`"
_ENLARGE = "Enlarge the arena, or shrink the activations"


def arena_of(blob: Blob, model: Model | None, runtime: str | None) -> Arena:
    """`runtime` is None if the firmware names none. TFLite Micro is then likely for a .tflite."""
    stated = blob.measured_arena if type(blob.measured_arena) is int else None
    if model is None:
        return Arena(0, stated=stated)
    if runtime == "tflite-micro" or (runtime is None and model.format == "tflite"):
        least = least_arena(model, stock_build=runtime is not None)
        return Arena(least, arena_estimate(model), stated=stated)
    return Arena(arena_lower_bound(model), stated=stated)


def check_arena(arena: Arena, size: int | None) -> Iterator[Finding]:
    """`size` is the firmware's arena, if it is known."""
    if size is None:
        return
    needed, has = max(arena.least, arena.stated or 0), f"and the target has {size:,}"
    if needed > size:
        message = f"the model needs an arena of at least {needed:,} bytes, {has}"
        yield Finding("error", "arena", message, _ENLARGE, found=needed, expected=size)
    elif not _is_believable(arena) and (doubt := _tight_fit(arena, size)):
        message = f"the model needs an arena of {doubt[0]}, {has}"
        yield Finding("warning", "arena", message, _MEASURE, found=doubt[1], expected=size)


def _is_believable(arena: Arena) -> bool:
    """Whether the blob's own figure can be a measurement of this model, and settles the matter."""
    return arena.stated is not None and arena.stated >= max(
        arena.least, _TIGHT * (arena.estimate or 0)
    )


def _tight_fit(arena: Arena, size: int) -> tuple[str, int] | None:
    if arena.estimate is None:
        words = f"{arena.least:,} bytes before the runtime's records"
        return (words, arena.least) if arena.least > _TIGHT * size else None
    words = f"about {arena.estimate:,} bytes"
    if arena.measured is None:
        return (words, arena.estimate) if arena.estimate > _TIGHT * size else None
    words += f" ({arena.measured:,} on this computer)"
    return (words, arena.estimate) if max(arena.estimate, arena.measured) > size else None


def check_stated_arena(blob: Blob, model: Model | None) -> Iterator[Finding]:
    stated = blob.measured_arena
    if model and type(stated) is int and stated < (least := arena_lower_bound(model)):
        message = (
            f"the blob states an arena of {stated:,} bytes, which is stale: "
            f"the model needs at least {least:,}, and releases say so"
        )
        yield Finding("warning", "stale-arena", message, _MEASURE, found=stated, expected=least)


def check_variables(model: Model, available: int | None) -> Iterator[Finding]:
    """TFLite Micro has only the resource variables that the firmware makes for it."""
    needed = resource_variables(model)
    message = f"the model keeps its state in {needed} resource variable{'s' * (needed != 1)}"
    advice = f"Give the interpreter `MicroResourceVariables::Create(allocator, {needed})`"
    if available is None:
        if needed:
            advice += ", and state `resource_variables` in the profile"
            yield Finding("warning", "variables", message, advice, found=needed)
    elif needed > available:
        message += f", and the firmware has {available or 'none'}"
        yield Finding("error", "variables", message, advice, found=needed, expected=available)
