"""Codec 2's weight stream operation."""

from tests.delta.reference.notation import MASK, bits, clamp, limit, require, signed
from tests.delta.reference.residuals import Residuals
from tests.delta.reference.streams import Reader, Writer


class Learned:
    def __init__(self):
        self.value_level = [[0] * 9 for _ in range(4)]


def decode(symbols, memory, learned, address):
    """Returns `old_address` as it is at the end."""
    operation = Operation(symbols, memory, learned.value_level, address)
    operation.writer.write()
    return operation.old_address


class Operation:
    def __init__(self, symbols, memory, levels, address):
        self.symbols, self.memory, self.levels, self.old_address = symbols, memory, levels, address
        count = min(symbols.raw(3), 6)
        self.lags = [(1 + symbols.raw(9), symbols.raw(6) - 32) for _ in range(count)]
        self.writer = Writer(self, lambda byte: memory.write(byte, 1))
        self.residuals, self.olds = Residuals(symbols), self._old_values()
        self.changes, self.zeros_before = [], 0
        symbols.use("lags" if count else "no lags")

    def header_field(self, count):
        return self.symbols.raw(count)

    def outer_run(self):
        return self.symbols.number("RESIDUAL")

    def _read_block(self):
        block = self.memory.read(self.old_address, 16)
        self.old_address = self.old_address + 16 & MASK
        return block

    def open(self):
        """An old stream's weights and runs, and how many of its values to drop."""
        pieces, skip = [(0, 2**31 - 1)], 0
        if has_old := self.symbols.raw(1):
            self.old_address = self.old_address + self.symbols.number("BASE") & MASK
            pieces, skip = Reader(self._read_block).pieces(), self.symbols.number("SETTING")
        what = "old values dropped" if skip else "old stream" if has_old else "no old stream"
        self.symbols.use(f"later {what}" if self.changes else what)
        return pieces, skip

    def _old_values(self):
        """Each with the length of what is left of its run."""
        while True:
            pieces, skip = self.open()
            for value, count in pieces:
                dropped = min(skip, count)
                skip -= dropped
                yield from ((value, left) for left in range(count - dropped, 0, -1))

    def value(self, is_due):
        self._note_slice()
        x, left = next(self.olds)
        value = 0 if is_due else self._decoded(x, left)
        self.changes.append(clamp(value - x, -127, 127))
        self.zeros_before = 0 if x else min(self.zeros_before + 1, 3)
        require(len(self.changes) >> 6 <= self.memory.result_size, "a stream has too many values")
        return value

    def _note_slice(self):
        use, writer = self.symbols.use, self.writer
        if not writer.weights.numbers:
            use(f"runs of width {writer.runs.width}" if writer.runs.count else "no runs")
            use("fixed width" if writer.is_fixed else f"weights of width {writer.weights.width}")
            use("truncated" if writer.is_truncated else "not truncated")
            use("new palette" if writer.is_palette_new else "kept palette")
            use("palette" if writer.palette else "empty palette")

    def _decoded(self, x, left):
        kind = int(abs(x) == 127) if x else 3 if self.zeros_before + left > 3 else 2
        self.symbols.use(f"value of class {kind}")
        seen = [(self.changes[-back], w) for back, w in self.lags if back <= len(self.changes)]
        busy = min(bits(sum(abs(change) for change, _ in seen)), 8)
        mean = 256 * x + (8 * sum(change * w for change, w in seen) if kind in (0, 2) else 0)
        level = self.levels[kind][busy]
        value = (mean >> 8) + self.residuals.read(1, level + 49152 * (busy - 4), mean % 256)
        self.levels[kind][busy] = limit(level + (self.residuals.surprise >> 4))
        return signed(value, 16)
