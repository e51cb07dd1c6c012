"""Codec 2's records operation."""

from tests.delta.reference.notation import MASK, bits, limit, require, signed
from tests.delta.reference.residuals import Residuals
from tests.delta.reference.symbols import odds

# The bytes of the bias and of the multiplier.
LAYOUTS = (4, 4), (5, 4), (6, 2)


class Learned:
    def __init__(self):
        self.other_shift, (self.low_bits,) = odds(3), odds(1)


class _Group:
    def __init__(self):
        self.scale_ratio = self.bias_ratio = 0
        self.levels = {"scale": 0, 0: 0, 1: 0}

    def read(self, symbols):
        def coarse():
            n = symbols.raw(5)
            return symbols.number("SETTING") << n

        self.scale_ratio, self.bias_ratio = 2**31 + coarse() & MASK, 2**28 + coarse() & MASK
        self.levels["scale"], self.levels[0] = (65536 * (symbols.raw(5) - 4) for _ in range(2))

    def near(self, symbols, which, mean):
        residuals = Residuals(symbols)
        value = (mean >> 8) + residuals.read(2, self.levels[which], mean % 256)
        self.levels[which] = limit(self.levels[which] + (residuals.surprise >> 3))
        return value


def decode(symbols, memory, learned, source):
    count, layout = symbols.number("PLACE"), symbols.raw(2)
    require(count and layout < 3, "records have a bad count or layout")
    symbols.use(f"layout {layout}")
    groups, group_odds = [_Group() for _ in range(3)], [odds(4) for _ in range(3)]
    for group in groups[: symbols.raw(2)]:
        group.read(symbols)
    for _ in range(count):
        old = memory.read(memory.made + source, 10)
        b = signed(int.from_bytes(old[:4], "little"))
        n = bits(256 + max(b, -1 - b))
        context = 0 if n <= 24 else 1 if n <= 30 else 2
        number = symbols.tree(group_odds[context], 2)
        symbols.use(f"group {number}")
        symbols.use(f"record context {context}")
        if number == 3:
            fields = [(symbols.raw(8), 1) for _ in range(10)]
        else:
            start, size = LAYOUTS[layout]
            m = int.from_bytes(old[start : start + size], "little")
            multiplier, moved = _scale(symbols, groups[number], learned.other_shift[number], m)
            bias = _bias(symbols, groups[number], learned.low_bits, b)
            shift, *rest = old[start + size :]
            fields = [(bias, start), (multiplier, size), *((x, 1) for x in (shift + moved, *rest))]
        for value, size in fields:
            memory.write(value, size)
    memory.write(0, -10 * count % 16)


def _scale(symbols, group, other_shift, m):
    scaled = m * group.scale_ratio
    moved = bits(m) - bits(scaled >> 32) - 1
    if symbols.flag(other_shift):
        symbols.use("other shift")
        moved += symbols.number("WORD")
    return group.near(symbols, "scale", scaled >> (23 - moved) % 64), moved


def _bias(symbols, group, low_bits, b):
    mean = b * signed(group.bias_ratio) >> 20
    spare = bits((max(mean, -1 - mean) >> 32) % 128)
    bias = group.near(symbols, min(spare, 1), mean >> spare) << spare
    if spare and symbols.flag(low_bits):
        symbols.use("low bits")
        bias += symbols.raw(spare)
    return signed(bias)
