"""The range coder, and the flags, trees and numbers that are read from it."""

from tests.delta.reference.notation import MASK, require

RATE = 128, 85, 64, 51, 43, 37, 32, 28, 25, 22, 20, 18, 16, 14, 13, 12
UNSIGNED_KINDS = "LENGTH", "JUMP_LENGTH", "DISTANCE"
KINDS = *UNSIGNED_KINDS, "WORD", "BASE", "PLACE", "SETTING", "RESIDUAL"


class RangeDecoder:
    def __init__(self, body):
        self.data, self.taken = body + bytes(3), 4
        self.range, self.code = 0xFFFFFF00, int.from_bytes(self.data[:4], "big")

    def _refill(self):
        while self.range < 2**24:
            require(self.taken < len(self.data), "the body ends early")
            self.range <<= 8
            self.code = (self.code << 8 | self.data[self.taken]) & MASK
            self.taken += 1

    def bit(self, p):
        bound = self.range * p >> 16
        is_one = self.code < bound
        if is_one:
            self.range = bound
        else:
            self.code -= bound
            self.range -= bound
        self._refill()
        return int(is_one)

    def part(self, k):
        self.range >>= k
        part, self.code = divmod(self.code, self.range)
        require(part < 2**k, "raw bits are out of range")
        self._refill()
        return part

    def finish(self):
        require(self.taken == len(self.data) and self.code < 2**24, "the body ends wrongly")


def odds(count, p=2048, age=0):
    return [[p, age] for _ in range(count)]


class _Kind:
    def __init__(self, name):
        self.recent = [0, 0, 0]
        self.is_recent, self.length, self.low = odds(3, 640, 2), odds(32, 2048, 2), odds(4)
        self.length[1], self.low[1], self.low[2] = odds(3, 1024, 1)
        self.sign = [1, 15] if name in UNSIGNED_KINDS else [2048, 1]


class Symbols:
    """`use` is called with the name of each part of the format that a patch turns out to need."""

    def __init__(self, coder, use):
        self.coder, self.bit, self.use = coder, coder.bit, use
        self.kinds = {name: _Kind(name) for name in KINDS}
        self.has_tail = [2048, 0]

    def raw(self, n):
        value = 0
        while n:
            k = min(8, n)
            value, n = value << k | self.coder.part(k), n - k
        return value

    def flag(self, pair):
        p, age = pair
        bit = self.bit(16 * p)
        if bit:
            p += (4095 - p) * RATE[age] + 255 >> 8
        else:
            p -= (p - 1) * RATE[age] + 255 >> 8
        pair[:] = p, min(age + 1, 15)
        return bit

    def tree(self, table, n):
        node = 1
        for _ in range(n):
            node = 2 * node + self.flag(table[node])
        return node - 2**n

    def number(self, name):
        self.use(f"number {name}")
        kind = self.kinds[name]
        for i in range(3):
            if self.flag(kind.is_recent[i]):
                self.use(f"recent number {i}")
                kind.recent.insert(0, kind.recent.pop(i))
                return kind.recent[0]
        value = self._magnitude(kind)
        if value and self.flag(kind.sign):
            value = -value & MASK
        kind.recent = [value, *kind.recent[:2]]
        return value

    def _magnitude(self, kind):
        n = self.tree(kind.length, 5)
        if n == 0:
            return 0
        if n < 5:
            return 2 ** (n - 1) + self.raw(n - 1)
        if n == 31:
            self.use("number of 32 bits")
            return self.raw(32)
        return 2 ** (n - 1) + 4 * self.raw(n - 3) + self.tree(kind.low, 2)
