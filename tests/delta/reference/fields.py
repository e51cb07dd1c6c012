"""A tensor operation's fields."""

from types import SimpleNamespace

from tests.delta.reference.notation import MASK, require, signed
from tests.delta.reference.symbols import odds

TEMPLATES = {
    "width": (0, 0, 0, 0),
    "rows": (1, 1, 1, 1),
    "address": (0, 0, 0, 0),
    "scale": (0, 0, 0, 0),
    "level": (0, 0, 14, 0),
    "type": (0, 5, 5, 7),
    "origin": (0, 0, 0, 2),
    "ratio": (4, 4, 0, 2),
    "scale_shift": (0, 0, 0, 0),
    "row_step": (1, 0, 0, 0),
    "block": (1, 0, 1, 1),
    "exponent": (0, 0, 0, 0),
    "same": (4, 0, 0, 0),
    "shape": (1, 2, 2, 4),
    "row_prior": (2, 1, 1, 1),
    "row_limit": (7, 4, 4, 4),
    "column_prior": (4, 0, 0, 0),
}
NAMES = (
    *TEMPLATES,
    *("columns", "inner", "base_width", "offset", "centre", "step", "spare", "gain", "rank"),
    "taps",
    *(f"lag_{n}_{part}" for n in range(4) for part in ("columns", "weight")),
)
RANGES = {
    "level": (-9, 29),
    "type": (0, 9),
    "origin": (0, 2),
    "ratio": (0, 4),
    "exponent": (-256, 256),
    "same": (0, 15),
    "shape": (0, 4),
    "row_prior": (0, 12),
    "row_limit": (0, 12),
    "column_prior": (0, 12),
    "step": (0, 255),
    "spare": (0, 16),
    "gain": (0, 24),
    "rank": (0, 8),
    "taps": (0, 6),
}
CHOICES = "type", "origin", "ratio", "shape"
TYPE_BITS = 8, 8, 4, 4, 16, 32, 64, 32, 16, 16


class FieldReader:
    def __init__(self, symbols):
        self.symbols, self.previous = symbols, 0
        self.templates = [list(values) for values in zip(*TEMPLATES.values(), strict=True)]
        self.next_template = [odds(4) for _ in range(4)]
        self.depth = [odds(2) for _ in range(4)]
        self.has_changed = odds(5) + odds(30, 512, 3)

    def read(self):
        symbols = self.symbols
        template = self.previous = symbols.tree(self.next_template[self.previous], 2)
        depth = self.depth[template]
        count = 5 if not symbols.flag(depth[0]) else 17 if not symbols.flag(depth[1]) else 35
        values = self.templates[template] + [0] * 18
        for i in range(count):
            if symbols.flag(self.has_changed[i]):
                values[i] = values[i] + symbols.number("PLACE" if i < 4 else "SETTING") & MASK
        self.templates[template] = values[:17]
        symbols.use(f"template {template}")
        symbols.use(f"{count} fields")
        return _checked(dict(zip(NAMES, values, strict=True)), symbols.use)


def _checked(values, use):
    for name, (low, high) in RANGES.items():
        values[name] = signed(values[name])
        require(low <= values[name] <= high, f"{name} is out of range")
    for name, value in values.items():
        if name in CHOICES:
            use(f"{name} {value}")
        elif value:
            use(name)
    f = SimpleNamespace(**values)
    f.bits, f.block = TYPE_BITS[f.type], f.block or f.width
    f.cells = (f.columns or f.width) if f.column_prior else 0
    f.old_width = 0 if f.origin == 1 else f.width + f.base_width & MASK
    f.lags = [(values[f"lag_{n}_columns"], values[f"lag_{n}_weight"]) for n in range(4)]
    require(1 <= f.rows * f.width < 2**31, "a tensor's size is out of range")
    require(f.rows * f.width * f.bits % 8 == 0, "a tensor ends in mid-byte")
    require(f.inner != MASK, "inner is out of range")
    require(f.type == 7 or not f.spare, "only float32 has spare bits")
    require(f.cells + f.rank * f.width <= 1024, "cells and basis are too large")
    return f
