"""Residuals, under a distribution of a given shape and size."""

from tests.delta.reference.notation import MASK, bits, clamp, limit

_TABLES = (
    """33313 25774 19513 14453 10473 7428 5159 3513 2347 1541 996 634 399 248 153 93 57 34 21 12 7 4
    3 2 1 1""",
    """34646 27113 20868 15820 11837 8762 6433 4696 3416 2482 1804 1315 961 706 521 387 289 218 165
    126 96 74 58 45 36 28 22 18 14 11 9 8 6 5 4 3 3 2 2 1 1 1 1 1""",
    """37320 29798 23577 18549 14562 11443 9024 7155 5713 4596 3726 3046 2509 2082 1741 1465 1240
    1056 904 777 671 582 506 442 386 339 298 262 230 203 179 157 138 122 107 93 81 70 60 52 44 36
    30 23 18 13 8 4""",
    """45045 37547 31382 26399 22402 19196 16607 14498 12760 11312 10092 9054 8161 7387 6710 6113
    5585 5113 4689 4307 3961 3646 3358 3094 2851 2627 2419 2226 2046 1879 1722 1575 1437 1307
    1185 1069 960 857 759 666 577 493 413 336 263 193 126 62""",
)
T = [([int(entry) for entry in text.split()] + [0] * 49)[:49] for text in _TABLES]


def _h(table, z):
    i = z >> 9
    return 0 if i >= 48 else table[i] - ((table[i] - table[i + 1]) * (z % 512) >> 9)


def _share(a, b):
    while b >= 65536:
        a, b = a >> 3, b >> 3
    return clamp((a << 16 & MASK) // (b | 1), 512, 65024)


class Residuals:
    def __init__(self, symbols):
        self.symbols, self.surprise, self.evidence = symbols, 0, 0

    def read(self, shape, level, fraction):
        if shape == 4:
            self.surprise = self.evidence = 0
            return (fraction >> 7) + self.symbols.number("RESIDUAL")
        level = limit(level)
        if level < 65536:
            n, first = 0, fraction >> 7
            lean = fraction - 256 * first
        else:
            n, level = divmod(level, 65536)
            first, lean = 1 - 2 ** (n - 1), fraction - 128 >> n
        found = self._bin(T[shape], level, abs(lean))
        return first + ((-found if lean < 0 else found) << n) + self.symbols.raw(n)

    def _bin(self, table, level, lean):
        spread = 65536 + level % 65536 >> -(level >> 16)
        w = 2**27 // spread
        z = w * lean >> 8
        up = 32 * z + _h(table, z) - _h(table, w - z) & MASK
        down = _h(table, z) - _h(table, w + z)
        self.evidence = clamp((up + down) * spread >> 16, 32, 65504)
        self.surprise = -self.evidence
        if self.symbols.bit(self.evidence):
            self.surprise += 65536
            if self.symbols.bit(_share(down, up + down)):
                return -self._size(table, w, down, w + z)
            return self._size(table, w, up, w - z)
        return 0

    def _size(self, table, w, mass, edge):
        size = 1
        while (rest := _h(table, edge) - _h(table, edge + w)) >= 24:
            p = _share(rest, mass)
            self.surprise -= p
            if not self.symbols.bit(p):
                return size
            self.surprise += 65536
            size, edge, mass = size + 1, edge + w, rest
        if self.symbols.flag(self.symbols.has_tail):
            self.symbols.use("tail")
            t = self.symbols.number("RESIDUAL") + 1
            self.surprise += 65536 * bits(t)
            size += t
        return size
