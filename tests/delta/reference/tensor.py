"""The tensor operation: basis, rows and elements."""

from tests.delta.reference.elements import Elements, fixed, scaled
from tests.delta.reference.floats import Floats
from tests.delta.reference.notation import MASK, bits, divide, limit, require, signed
from tests.delta.reference.residuals import Residuals
from tests.delta.reference.symbols import odds


class TensorOdds:
    """These last through the patch."""

    def __init__(self):
        self.is_row_same, self.more_taps, self.is_same = odds(2), odds(6), odds(12)


class Tensor:
    def __init__(self, fields, symbols, lasting, memory, source_address):
        self.f, self.symbols, self.odds, self.memory = fields, symbols, lasting, memory
        self.use, self.residuals = symbols.use, Residuals(symbols)
        self.elements = Elements(fields, memory, source_address)
        self.floats = Floats(fields, self.use) if fields.type >= 7 else None
        self.mean_level, self.rows_seen = 65536 * fields.level, 0
        self.column_evidence, self.sweep_evidence = 65536 << fields.column_prior, 0
        self.cells, self.side_level, self.recent = [0] * fields.cells, [0] * 10, [0] * 16
        self.history = self.cell_index = self.row_gain = 0
        self.channel, self.ratio = None, (0, 0)

    def decode(self):
        f, is_same = self.f, 0
        self.memory.need_room(f.rows * f.width * f.bits // 8)
        self.basis = [self._basis_vector(j) for j in range(f.rank)]
        for r in range(f.rows):
            self.cell_index = 0
            is_same = f.same & 8 and self.symbols.flag(self.odds.is_row_same[is_same])
            if is_same:
                self._same_row(r)
            else:
                self._row(r)

    def _side(self, j):
        value = self.residuals.read(2, self.side_level[j], 0)
        self.side_level[j] = limit(self.side_level[j] + divide(self.residuals.surprise, 6))
        return value

    def _basis_vector(self, j):
        scale = self.symbols.number("SETTING")
        return scale, [signed(self._side(j), 8) for _ in range(self.f.width)]

    def _chunks(self):
        size = 8 if self.f.type == 6 else 16
        return ((c, min(size, self.f.width - c)) for c in range(0, self.f.width, size))

    def _same_row(self, r):
        f = self.f
        if f.origin == 0 and f.bits >= 8 and f.base_width == 0:
            self.use("same row by copy")
            size = f.width * f.bits // 8
            self.memory.copy(self.elements.origin + r * size & MASK, size)
            return
        self.use("same row by elements")
        for start, count in self._chunks():
            self._tapped([], r, start, count)  # Unused, but its reads can be refused.
            for x in self.elements.old(r, start, count):
                self.elements.write(x)
                self._next_cell()

    def _row(self, r):
        f = self.f
        self.row_level = self.mean_level
        self.row_evidence = 65536 << f.row_prior if self.rows_seen else 131072
        if f.gain:
            self.row_gain = signed(self._side(8) << 24 - f.gain)
        self.factors = [(self._side(j) * s, vector) for j, (s, vector) in enumerate(self.basis)]
        taps = self._taps(r) if f.taps and r else []
        self._select_channel(r * f.row_step)
        for start, count in self._chunks():
            olds, sums = self.elements.old(r, start, count), self._tapped(taps, r, start, count)
            for n in range(count):
                self.elements.write(self._element(r, start + n, olds[n], sums[n]))
                self._next_cell()
        self.rows_seen = min(self.rows_seen + 1, 8)
        self.mean_level += divide(self.row_level - self.mean_level, self.rows_seen)

    def _taps(self, r):
        taps = []
        while len(taps) < 6 and self.symbols.flag(self.odds.more_taps[len(taps)]):
            back = 1 + self.symbols.raw(bits(min(r, 256) - 1))
            require(back <= r, "a tap is above the first row")
            weight = self._side(9) << 6 - self.f.taps
            taps.append((r - back, weight, self.elements.ratio((r - back) * self.f.row_step)))
            self.use(f"tap {len(taps)}")
        return taps

    def _select_channel(self, channel):
        self.channel, self.ratio = channel, self.elements.ratio(channel)

    def _tapped(self, taps, r, start, count):
        """What taps and long lags add to the expected changes of one chunk."""
        f, elements, sums = self.f, self.elements, [0] * count
        places = [(row, start, weight, ratio) for row, weight, ratio in taps]
        for columns, weight in f.lags:
            if 16 < columns <= start:
                self.use("long lag")
                places.append((r, start - columns, weight, self.ratio))
        for row, c, weight, ratio in places:
            g = fixed(*ratio) if f.block == 1 else 2**26
            pairs = zip(elements.old(row, c, count), elements.new(row, c, count), strict=True)
            for n, (x, y) in enumerate(pairs):
                sums[n] += weight * self._change(x, y, g)
        return sums

    def _change(self, x, y, g):
        if self.floats:
            return self.floats.fix(y) - self.floats.fix(x) - self.f.offset
        return (y << 8) - scaled(x, g) - self.f.offset

    def _element(self, r, c, x, tapped):
        f = self.f
        channel = r * f.row_step + c // (f.inner + 1) % f.block
        if channel != self.channel:
            self._select_channel(channel)
        g = fixed(*self.ratio)
        if self._is_same(x):
            y = x
        else:
            y = self._value(x, self.ratio, self._expected_change(c, x, g, tapped))
            self._learn()
        self.recent[c % 16] = self._change(x, y, g)
        return y

    @property
    def cell(self):
        return self.cells[self.cell_index] if self.cells else 0

    def _is_same(self, x):
        kind = 1 if x == 0 else 2 if abs(x) == (7 if self.f.bits == 4 else 127) else 0
        if not self.f.same >> kind & 1:
            return False
        context = 4 * kind + 2 * self.history + self.cell % 2
        self.history = self.symbols.flag(self.odds.is_same[context])
        if self.cells:
            self.cells[self.cell_index] = self.cell & ~1 | self.history
        self.use(f"{'same' if self.history else 'changed'} element of class {kind}")
        return self.history

    def _expected_change(self, c, x, g, total):
        total += sum(factor * vector[c] for factor, vector in self.factors)
        for columns, weight in self.f.lags:
            if not 1 <= columns <= min(16, c):
                break
            self.use("short lag")
            total += weight * self.recent[(c - columns) % 16]
        u = self.floats.fix(x) if self.floats else signed(scaled(x, g))
        return signed((signed(total) >> 6) + self.f.offset + (u * self.row_gain >> 24))

    def _value(self, x, ratio, d):
        f, floats, level = self.f, self.floats, self.row_level + 4096 * self.cell
        if not floats:
            whole, fraction = divmod(scaled(x, fixed(*ratio)) + d, 256)
            residual = self.residuals.read(f.shape, level, fraction)
            return self.elements.wrap(whole + (f.centre << 21) + residual)
        if f.step:
            self.use(f"steps in type {f.type}")
            whole, fraction = divmod(divide(d, f.step), 256)
            k = whole + self.residuals.read(f.shape, level, fraction)
            return floats.plus(x, k * f.step, f.exponent)
        self.use(f"{'scaled' if f.ratio else 'unscaled'} floats")
        guess = floats.plus(floats.times(x, *ratio) if f.ratio else x, d, f.exponent - 8)
        return floats.near(guess, level, self.residuals)

    def _learn(self):
        surprise, evidence = 16 * self.residuals.surprise, self.residuals.evidence
        if not self.row_evidence >> 16 + self.f.row_limit:
            self.row_evidence += evidence
        self.row_level = limit(self.row_level + divide(surprise, self.row_evidence >> 12))
        if self.cells:
            t = divide(surprise, self.column_evidence >> 12)
            cell = self.cell + 2 * (t + (self.symbols.coder.range >> 8) % 8192 >> 13)
            if -128 <= cell <= 127:
                self.cells[self.cell_index] = cell
            self.sweep_evidence = self.sweep_evidence + evidence & MASK

    def _next_cell(self):
        self.cell_index += 1
        if self.cell_index == len(self.cells):
            if self.column_evidence < 64 * 65536:
                self.column_evidence += self.sweep_evidence // len(self.cells)
            self.cell_index = self.sweep_evidence = 0
