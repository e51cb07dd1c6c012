"""All that the format document defines, by the names under which the decoder records it."""

from tests.delta.reference.fields import CHOICES, NAMES, RANGES
from tests.delta.reference.operations import OPERATIONS
from tests.delta.reference.symbols import KINDS

MODES = {
    *(f"{k} for {slots}" for k in ("delta", "full image") for slots in ("one slot", "two slots")),
    *("options", "no options"),
    *(f"number {kind}" for kind in KINDS),
    *(f"recent number {i}" for i in range(3)),
    "number of 32 bits",
    *OPERATIONS,
    "overlapping copy",
    *(f"template {n}" for n in range(4)),
    *(f"{count} fields" for count in (5, 17, 35)),
    *(f"{name} {n}" for name in CHOICES for n in range(RANGES[name][1] + 1)),
    *(name for name in NAMES if name not in CHOICES),  # Recorded when they are not 0.
    *("same row by copy", "same row by elements"),
    *(f"{flag} element of class {n}" for flag in ("same", "changed") for n in range(3)),
    *(f"tap {n}" for n in range(1, 7)),
    *("short lag", "long lag", "tail"),
    *(f"steps in type {n}" for n in (7, 8, 9)),
    *("scaled floats", "unscaled floats", "tie", "subnormal", "overflow"),
    *("zero in the lowest bin", "float in the lowest bin"),
}

CODEC_2_MODES = {
    *("lags", "no lags", "old stream", "no old stream", "old values dropped"),
    *("later old stream", "later no old stream"),
    *(f"runs of width {n}" for n in range(4)),
    *(f"weights of width {n}" for n in range(6)),
    *("no runs", "fixed width", "truncated", "not truncated"),
    *("new palette", "kept palette", "palette", "empty palette"),
    *(f"value of class {n}" for n in range(4)),
    *(f"layout {n}" for n in range(3)),
    *(f"group {n}" for n in range(4)),
    *(f"record context {n}" for n in range(3)),
    *("other shift", "low bits"),
}
