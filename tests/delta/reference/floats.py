"""Floats as bit patterns. Sums and products are exact, in integers of any size, until rounded."""

from tests.delta.reference.notation import MASK, bits, clamp, signed


class Floats:
    def __init__(self, fields, use):
        self.e, self.m = {7: (8, 23 - fields.spare), 8: (5, 10), 9: (8, 7)}[fields.type]
        self.z = 1 - 2 ** (self.e - 1) - self.m
        self.sign_bit = 1 << self.e + self.m
        self.exponent, self.shape, self.use = fields.exponent, fields.shape, use

    def _parts(self, x):
        field, fraction = divmod(x % self.sign_bit, 2**self.m)
        return bool(x & self.sign_bit), field or 1, fraction + (2**self.m if field else 0)

    def _rounded(self, is_negative, size, power):
        """The float nearest to ±size × 2^power."""
        place = max(1, size.bit_length() + power - self.m - 1 - self.z) if size else 1
        shift = place + self.z - power
        if shift <= 0:
            mantissa = size << -shift
        else:
            mantissa, rest = divmod(size, 2**shift)
            if 2 * rest == 2**shift:
                self.use("tie")
            mantissa += 2 * rest + mantissa % 2 > 2**shift
        pattern, infinity = (place - 1 << self.m) + mantissa, 2**self.e - 1 << self.m
        if size and not 2**self.m <= pattern < infinity:
            self.use("overflow" if pattern >= infinity else "subnormal")
        return min(pattern, infinity) | self.sign_bit * is_negative

    def fix(self, x):
        is_negative, place, mantissa = self._parts(x)
        s = place + self.z + 8 - self.exponent
        size = 0 if abs(s) > 31 else mantissa << s if s >= 0 else mantissa >> -s
        return signed(-size if is_negative else size)

    def times(self, x, m, e):
        is_negative, place, mantissa = self._parts(x)
        return self._rounded(is_negative != (m < 0), mantissa * abs(m), place + self.z + e)

    def plus(self, x, k, e):
        if not k & MASK:
            return x
        is_negative, place, mantissa = self._parts(x)
        power = min(place + self.z, e)
        total = (-mantissa if is_negative else mantissa) << place + self.z - power
        total += signed(k) << e - power
        return self._rounded(total < 0, abs(total), power)

    def near(self, guess, level, residuals):
        unit = self.exponent - self.z
        floor = unit + (level >> 16) - 2
        if not 1 <= floor < 2**self.e or self.shape == 4:
            floor = 1
        is_negative, p, mantissa = self._parts(guess)
        index = mantissa + (p - floor << self.m) if p >= floor else mantissa >> floor - p
        residual = residuals.read(self.shape, level + 65536 * (unit - max(p, floor)), 0)
        index = signed((~index if is_negative else index) + residual)
        size = self._in_bin(~index if index < 0 else index, floor, residuals.symbols)
        return size | self.sign_bit * (index < 0)

    def _in_bin(self, index, floor, symbols):
        if index == 0 and floor > 1:
            t = symbols.number("RESIDUAL")
            if not 0 < t < floor:
                self.use("zero in the lowest bin")
                return 0
            self.use("float in the lowest bin")
            index, floor = 1, floor - t
        n = clamp(self.m + 1 - bits(index), 0, floor - 1)
        return (index << n) + symbols.raw(n) + (floor - n - 1 << self.m)
