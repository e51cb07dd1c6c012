"""Patches that no encoder would write: every mode, in any combination, with extreme values.

The reference decoder is run on a coder that makes its answers up and writes them down. So a patch
is well formed up to its last byte, and a decoder cannot refuse it for the wrong reason.
"""

import hashlib
from collections import deque
from functools import partial
from unittest import mock

from tests.delta.reference import fields, operations, records, tensor, weights
from tests.delta.reference.fields import NAMES
from tests.delta.reference.header import MAGIC, MEMORY
from tests.delta.reference.notation import MASK, Memory, signed
from tests.delta.reference.streams import END, FIXED_WIDTH, NO_RUNS
from tests.delta.reference.symbols import Symbols


class _RangeEncoder:
    """Gives the answers that are `planned`, and then random ones."""

    def __init__(self, chance, tameness):
        self.chance, self.tameness, self.planned = chance, tameness, deque()
        self.low, self.range, self.size = 0, 0xFFFFFF00, 1

    def _narrow(self, start, size):
        self.low, self.range = self.low + start, size
        while self.range < 2**24:
            self.low, self.range, self.size = self.low << 8, self.range << 8, self.size + 1

    def bit(self, p):
        threshold = p if self.chance.random() < self.tameness else 32768
        bit = self.planned.popleft() if self.planned else self.chance.getrandbits(16) < threshold
        bound = self.range * p >> 16
        self._narrow(*((0, bound) if bit else (bound, self.range - bound)))
        return int(bit)

    def part(self, k):
        part = self.planned.popleft() if self.planned else self.chance.getrandbits(k)
        self._narrow(part * (self.range >> k), self.range >> k)
        return part

    def body(self):
        return (-(-self.low >> 24)).to_bytes(self.size, "big")


class _LenientMemory(Memory):
    """Reads zeros where a decoder must refuse."""

    def read(self, address, size):
        return (self.base + self.result)[address & MASK :][:size].ljust(size, b"\0")


def _unchecked(module):
    return mock.patch.object(module, "require", lambda condition, flaw: None)


def _tree(value, n):
    return [value >> shift & 1 for shift in reversed(range(n))]


def _raw(value, n):
    return [value >> max(left - 8, 0) & 2 ** min(left, 8) - 1 for left in range(n, 0, -8)]


def _number(value):
    size = abs(signed(value))
    n = min(size.bit_length(), 31)
    if n == 31:
        rest = _raw(size, 32)
    else:
        rest = _raw(size, n - 1) if n < 5 else _raw(size >> 2, n - 3) + _tree(size, 2)
    return [0, 0, 0, *_tree(n, 5), *rest, *([signed(value) < 0] if size else [])]


class _ShortStream(weights.Operation):
    """Steers the answers that would otherwise make a stream endless, or refused at once."""

    def __init__(self, coder, starts, *arguments):
        self.coder, self.starts, self.fields = coder, starts, deque()
        super().__init__(*arguments)

    def header_field(self, count):
        pick = self.coder.chance.choice
        if count == 3 and not self.fields:
            widths = pick([0, 1, 2, 3, NO_RUNS, END, END]), pick([0, 1, 2, 3, 4, 5, FIXED_WIDTH])
            is_new = pick([0, 1])
            self.fields += [widths[0], pick([0, 7, 12, 40]), widths[1], pick([0, 1]), is_new]
            self.fields += [pick([0, 1]), pick([0, 1, 5, 31]), pick(range(8))] * is_new
            self.fields += [None] * (self.fields[-2] + 1 if is_new and self.fields[-2] else 0)
        if (value := self.fields.popleft()) is not None:
            self.coder.planned += _raw(value, count)
        return super().header_field(count)

    def outer_run(self):
        self.coder.planned += _number(self.coder.chance.choice([0, 1, 9, 200]))
        return super().outer_run()

    def open(self):
        pick = self.coder.chance.choice
        place = _number(pick(self.starts) - self.old_address & MASK) + _number(pick([0, 0, 5, 99]))
        self.coder.planned += pick([[0], [1, *place], [1, *place]])
        return super().open()


def varint(value):
    return bytes([value & 127 | 128]) + varint(value >> 7) if value > 127 else bytes([value])


class Writer:
    """Writes the operations that it is told to, and makes up literals and tensors' contents."""

    def __init__(self, base, chance, codec=1):
        self.coder = _RangeEncoder(chance, 0.9 if codec == 1 else 0.99)
        self.memory = _LenientMemory(base, 2**31 - 1 if codec == 1 else 4000, 0)
        self.decoder = operations.Decoder(
            Symbols(self.coder, lambda mode: None), self.memory, codec
        )

    def operate(self, code, number=None):
        self._write(_tree(code, 3) + ([] if number is None else _number(number)))

    def tensor(self, template=0, depth=35, then=(), **values):
        """Fields that are not named, or lie beyond `depth`, stay as the template has them.

        `then` has the first flags that follow the fields.
        """
        start = self.decoder.fields.templates[template] + [0] * 18
        plan = _tree(operations.TENSOR, 3) + _tree(template, 2)
        plan += {5: [0], 17: [1, 0], 35: [1, 1]}[depth]
        for name, old in zip(NAMES[:depth], start, strict=False):
            change = values.get(name, old) - old & MASK
            plan += [1, *_number(change)] if change else [0]
        self._write([*plan, *then])

    def records(self, count):
        kind = _tree(operations.TENSOR, 3) + _tree(operations.RECORDS, 2)
        with _unchecked(records):
            self._write([*kind, *_number(count), self.coder.chance.randrange(3)])

    def weight_stream(self, starts):
        """Of a few short slices, from the old streams that start at these addresses."""
        with mock.patch.object(weights, "Operation", partial(_ShortStream, self.coder, starts)):
            self._write(_tree(operations.TENSOR, 3) + _tree(operations.WEIGHT_STREAM, 2))

    def _write(self, plan):
        """Rules are not enforced, so a patch that breaks one goes on as if it had not."""
        self.coder.planned += plan
        with _unchecked(operations), _unchecked(fields), _unchecked(tensor):
            self.decoder.operate()

    def patch(self, w=0):
        base, result, body = self.memory.base, self.memory.result, self.coder.body()
        header = MAGIC + bytes([self.decoder.codec, MEMORY, w << 3 | bool(base)])
        header += varint(len(body)) + varint(len(result)) + hashlib.sha256(result).digest()
        if base:
            growth = len(result) - len(base)
            header += varint(2 * growth if growth >= 0 else -2 * growth - 1)
            header += hashlib.sha256(base).digest()
        return header + body
