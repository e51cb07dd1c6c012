"""The header that fits firmware to a model: TFLite Micro's resolver and arena, and the same facts
for the receiver, so that the two cannot disagree."""

import difflib
from collections.abc import Sequence
from typing import NamedTuple

from blobtool.blob import Blob
from blobtool.check import check, check_model, load_target
from blobtool.check.sources import resolver_method
from blobtool.export.c_text import fill, string_literal
from blobtool.export.errors import ExportError
from blobtool.export.header import prefix_for
from blobtool.model.arena import safe_arena_size
from blobtool.release import needs_of

_ARENA_STEP = 1024


class TfliteMicroHeader(NamedTuple):
    text: str
    operators: tuple[str, ...]
    arena: int


def tflite_micro_header(
    blob: Blob, name: str = "model", operators: Sequence[str] = (), arena: int | None = None
) -> TfliteMicroHeader:
    """`operators` are registered beside the model's own, for later models."""
    if blob.model is None or blob.format != "tflite":
        raise ExportError("TFLite Micro needs a whole .tflite model. Give one, or its plain blob.")
    target = load_target("tflite-micro")
    anywhere = check_model(blob)  # The gate judges these, and can be forced.
    if errors := [error for error in check(blob, target).errors if error not in anywhere]:
        raise ExportError(str(errors[0]))
    needs = needs_of(blob)
    further = (_operator_named(word, list(target.kernels or ())) for word in operators)
    names = tuple(sorted({*needs.operators, *further}))
    least = needs.arena or 1
    if arena is None:
        arena = -(-max(least, safe_arena_size(blob.model)) // _ARENA_STEP) * _ARENA_STEP
    if not least <= arena < 2**32:
        raise ExportError(f"the arena must be under 4 GiB, and the model needs {least:,} or more.")
    text = fill(
        "tflite_micro.h",
        prefix_for(name),
        arena=arena,
        operators=" ".join(names),
        count=max(len(names), 1),
        calls="\n".join(f"        {resolver_method(operator)}();" for operator in names),
        accelerator=string_literal(needs.accelerator),
        interface=string_literal(needs.interface),
        io=needs.io,
    )
    return TfliteMicroHeader(text, names, arena)


def _operator_named(word: str, known: list[str]) -> str:
    """As the schema or the resolver spells it, in any case."""
    spellings = {name.lower(): name for name in known}
    spellings |= {resolver_method(name).lower(): name for name in known} | spellings
    if word.lower() in spellings:
        return spellings[word.lower()]
    near = difflib.get_close_matches(word.lower(), spellings, 1)
    advice = f"Did you mean {spellings[near[0]]}?" if near else "Use names such as CONV_2D."
    raise ExportError(f"TFLite Micro has no operator {word}. {advice}")
