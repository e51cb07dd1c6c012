"""What the improviser is asked to write."""

import random

from tests.delta.reference import operations as op
from tests.delta.reference.fields import RANGES
from tests.delta.reference.improviser import Writer

_FLOATS = 0x3F800000, 0x3F7FBE77, 0xBF8147AE, 0x3C23D70A, 0x7F800000, 0x7FC00000, 0x80000000, 1


def invent(base, seed):
    """A patch of a few operations. About half break a rule, most by reading out of bounds."""
    chance = random.Random(seed)
    writer = Writer(base, chance)
    for _ in range(chance.choice([0, 3, 70])):
        writer.operate(op.LITERAL)
    for _ in range(chance.randint(1, 3)):
        if chance.random() < 0.5:
            _bytes(writer, chance)
        template, depth = chance.randrange(4), chance.choice([5, 17, 17, 35, 35, 35, 35, 35])
        writer.tensor(template, depth, **_fields(writer.memory, chance))
    return writer.patch(chance.choice([0, 0, chance.randint(1, 9), chance.randint(5, 8), 31]))


def _bytes(writer, chance):
    made, size = writer.memory.made, len(writer.memory.base)
    in_base = chance.choice([chance.randint(0, size), size - chance.randint(0, 20)]) - made
    jumps = [
        (op.IN_BASE, in_base - writer.decoder.base_source),
        (op.IN_RESULT, chance.randint(0, made + 1)),
        (chance.choice([op.TO_SECOND, op.TO_THIRD]), None),
    ]
    if chance.random() < 0.8:
        writer.operate(*chance.choice(jumps))
    copy = op.COPY, chance.randint(1, 20)
    writer.operate(*chance.choice([copy, copy, (op.WORD,), (op.LITERAL,)]))


def _any(chance, *usual):
    """Mostly a usual value, and now and then any 32 bits."""
    return chance.choice(usual) if chance.random() < 0.93 else chance.getrandbits(32) - 1


def _fields(memory, chance):
    fields = {name: chance.randint(*span) for name, span in RANGES.items()}
    for name in "step", "gain", "rank", "taps", "same", "column_prior":
        fields[name] *= chance.random() < 0.5
    fields["spare"] *= fields["type"] == 7 and chance.random() < 0.5
    fields["exponent"] = chance.choice([fields["exponent"], chance.randint(-30, 5), -140, 115])
    fields["origin"] = chance.choice([0, 0, 1, fields["origin"]])
    fields["ratio"] = chance.choice([0, 1, fields["ratio"] if memory.made > 16 else 1])
    rows, width = chance.choice([(1, 4), (2, 1), (4, 3), (8, 6), (2, 17), (3, 36), (1, 70)])
    place = chance.randint(0, max(0, memory.made - 16))
    fields |= {
        "rows": rows,
        "width": width,
        "address": chance.choice([0, place, -len(memory.base)]),
        "scale": _any(chance, *_FLOATS) if fields["ratio"] == 1 else place,
        "scale_shift": chance.choice([0, 0, 4, -place]),
        "row_step": _any(chance, 0, 0, 1, 2),
        "block": _any(chance, 0, 1, 1, 3),
        "columns": chance.choice([0, 0, 1, 5, 100]),
        "inner": _any(chance, 0, 0, 1, 4),
        "base_width": _any(chance, 0, 0, 0, 0, 1, 4, -1, -width),
        "offset": _any(chance, 0, 128, -300),
        "centre": _any(chance, 0, 0, 500),
    }
    for n in range(4):
        fields[f"lag_{n}_columns"] = _any(chance, 0, 1, 2, 3, 16, 17, 32)
        fields[f"lag_{n}_weight"] = _any(chance, 0, 20, -9, 64)
    return fields
