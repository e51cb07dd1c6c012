"""A tensor's elements and ratios, as they lie in base and result."""

from tests.delta.reference.notation import MASK, signed

ONE = 0x3F800000


def fixed(m, e):
    return m >> -26 - e if 0 <= -26 - e <= 31 else 0


def scaled(x, f):
    return signed(x) * f >> 18


class Elements:
    def __init__(self, fields, memory, source_address):
        self.fields, self.memory = fields, memory
        self.start = len(memory.base) + memory.made
        self.origin = len(memory.base) + fields.address if fields.origin == 2 else source_address
        self.bias = {1: 128, 3: 8}.get(fields.type, 0)
        self.low_nibble = None

    def wrap(self, x):
        return signed(x, min(self.fields.bits, 32))

    def _run(self, address, first, count):
        """Elements that are fetched by one read."""
        width = self.fields.bits
        start, skip = divmod(first * width, 8)
        data = self.memory.read(address + start, (skip + count * width + 7) // 8)
        run = int.from_bytes(data, "little") >> skip
        stored = (run >> n * width for n in range(count))
        return [self.wrap(x - self.bias) >> self.fields.spare for x in stored]

    def old(self, r, c, count):
        length = self.fields.old_width
        present = max(0, min(count, length - c))
        found = self._run(self.origin, r * length + c & MASK, present) if present else []
        return found + [0] * (count - present)

    def new(self, r, c, count):
        return self._run(self.start, r * self.fields.width + c, count)

    def write(self, value):
        stored = self.wrap(value << self.fields.spare) + self.bias
        if self.fields.bits > 4:
            self.memory.write(stored, self.fields.bits // 8)
        elif self.low_nibble is None:
            self.low_nibble = stored & 15
        else:
            self.memory.write(stored << 4 | self.low_nibble, 1)
            self.low_nibble = None

    def ratio(self, channel):
        """m and e."""
        f, word = self.fields, self.memory.word
        at, dividend, divisor = f.scale + 4 * channel, ONE, ONE
        in_result = len(self.memory.base) + at
        if f.ratio == 1:
            dividend = f.scale
        elif f.ratio == 2:
            dividend = word(in_result)
        elif f.ratio == 3:
            divisor = word(in_result)
        elif f.ratio == 4:
            dividend, divisor = word(at), word(in_result + f.scale_shift)
        m = (dividend % 2**23 + 2**23 << 30) // (divisor % 2**23 + 2**23)
        e = (dividend >> 23 & 255) - (divisor >> 23 & 255) - 30
        return -m if (dividend ^ divisor) >> 31 else m, e
