"""On patches that the encoder did not write, both decoders refuse, or both give the same bytes.

Hashes are left unchecked, since they would hide any difference between two wrong results.
"""

import random
from collections import Counter

import pytest

from blobtool.delta import PatchError, _codec, describe_patch, read_header
from tests.delta.reference import Refused, decode
from tests.delta.reference import operations as op
from tests.delta.reference.fields import RANGES
from tests.delta.reference.golden import INDEX, golden
from tests.delta.reference.improviser import Writer, varint
from tests.delta.reference.inventions import invent
from tests.delta.reference.modes import MODES

BASE = random.Random(0).randbytes(2000)


def by_c(base, patch):
    try:
        has_base = describe_patch(patch)["base"]
    except PatchError:
        return None
    return _codec.decode(base if has_base else b"", patch)


def is_accepted(base, patch, used=None):
    """What both decoders say."""
    modes = set()
    try:
        result, verdict = decode(base, patch, modes), "accepts it"
    except Refused as flaw:
        result, verdict = None, f"says that {flaw}"
    assert by_c(base, patch) == result, f"the reference {verdict}: {patch.hex()}"
    if used is not None and result:
        used |= modes
    return result is not None


def changed(data, position, chance):
    byte = chance.choice([data[position] ^ 1 << chance.randrange(8), chance.randrange(256), 0, 255])
    return data[:position] + bytes([byte]) + data[position:][1:]


def damaged(base, patch, chance):
    """Nearly all damage to a body is noticed, so other kinds are there to give wrong results."""
    start = read_header(patch).header_size
    at = chance.randrange(start, len(patch))
    yield base, changed(patch, at, chance)
    yield base, changed(patch, len(patch) - 1, chance)
    yield base, patch[:at] + patch[at + 1 :] + chance.randbytes(1)
    yield base, chance.choice([patch[:at], patch + b"\0"])
    yield base, changed(patch, chance.randrange(10), chance)
    yield base, patch[:4] + bytes([patch[4] & 7 | chance.randint(1, 12) << 3]) + patch[5:]
    if base:
        yield changed(base, chance.randrange(len(base)), chance), patch


def test_damaged_patches():
    chance, verdicts = random.Random(0), Counter()
    for base, patch in map(golden, INDEX):
        if len(patch) < 2000:
            verdicts.update(is_accepted(*pair) for pair in damaged(base, patch, chance))
    assert verdicts[True] > 30 and verdicts[False] > 100


def test_invented_patches():
    peaks_and_zeros = bytes(random.Random(0).choices(b"\0\0\0\x7f\x81\x07\x79\x80\x3f\xff", k=2000))
    bases = b"", BASE, peaks_and_zeros, golden("float32.patch")[0]
    used, verdicts = set(), Counter()
    for seed in range(600):
        base = bases[seed % len(bases)]
        verdicts[is_accepted(base, invent(base, seed), used)] += 1
    assert verdicts[True] > 200 and verdicts[False] > 200
    assert MODES - used == {"options"}


def tensor(*, literals=0, w=0, **fields):
    """A patch of one small tensor with no ratio, after some literals."""
    writer = Writer(BASE, random.Random(0))
    for _ in range(literals):
        writer.operate(op.LITERAL)
    writer.tensor(**{"width": 2, "ratio": 0, "same": 0, **fields})
    return writer.patch(w)


def operations(*steps, w=0):
    writer = Writer(BASE, random.Random(0))
    for step in steps:
        writer.operate(*step)
    return writer.patch(w)


def edges():
    """Pairs of patches: the last that a rule allows, and the first that it does not."""
    for name, (low, high) in RANGES.items():
        # A row that is flagged the same lets the writer get past a field that has no meaning.
        rest = {"type": 7, "literals": 8} | ({} if name == "rank" else {"same": 8, "then": [1]})
        for last, step in (low, -1), (high, 1):
            if name != "type" and (last or name not in ("rank", "spare", "column_prior")):
                pair = (tensor(**rest | {name: value}) for value in (last, last + step))
                yield f"{name} {last}", *pair
    yield "inner", tensor(inner=-2), tensor(inner=-1, same=8, then=[1])
    yield "spare bits", tensor(type=7, spare=1), tensor(type=5, spare=1)
    yield "whole bytes", tensor(type=2, width=2), tensor(type=2, width=3)
    yield "no rows", tensor(literals=1), tensor(literals=1, rows=0)
    yield "cells", *(tensor(rank=2, columns=n) for n in (1020, 1021))
    yield "last chunk", *(tensor(type=6, origin=2, address=n) for n in (-16, -15))
    yield "short old row", *(tensor(origin=2, address=-1, base_width=n) for n in (-1, 0))
    yield "scale not yet made", *(tensor(literals=n, ratio=2) for n in (4, 3))
    yield "scale read once a row", *(tensor(literals=n, w=3, ratio=2) for n in (8, 9))
    tap = {"type": 7, "literals": 4, "rows": 2, "taps": 1, "ratio": 2, "row_step": 1, "origin": 1}
    tap |= {"same": 8, "then": [1, 0, 1]}
    yield "scale of a tapped row", *(tensor(w=3, **tap | {"scale": n}) for n in (4, 0))
    lag = {"type": 2, "width": 34, "origin": 1, "lag_0_columns": 32, "same": 8, "then": [1]}
    yield "long lag in a same row", *(tensor(w=w, **lag) for w in (4, 3))
    copy, jump = (op.COPY, 16), (op.TO_SECOND,)
    yield "empty copy", *(operations(copy, (op.COPY, n)) for n in (1, 0))
    yield "two jumps", operations(jump, copy), operations(jump, jump, copy)
    yield "copy out of the base", *(operations((op.IN_BASE, n), copy) for n in (1984, 1985))
    yield "word out of the base", *(operations((op.IN_BASE, n), (op.WORD,)) for n in (1996, 1997))
    yield "nearest source", *(operations(copy, (op.IN_RESULT, n), copy) for n in (1, 0))
    yield "window on result", *(operations(copy, (op.IN_RESULT, n), copy, w=3) for n in (8, 9))
    yield "window on base", *(operations(copy, (op.IN_BASE, n), copy, w=3) for n in (-8, -9))
    yield from _header_edges(operations(copy))


def _header_edges(patch):
    def with_byte(position, *values):
        return patch[:position] + bytes(values) + patch[position + 1 :]

    def with_options(size):
        start = read_header(patch).header_size
        return with_byte(4, 3)[:start] + bytes([size]) + bytes(size) + patch[start:]

    yield "first codec", patch, with_byte(2, 0)
    yield "last codec", with_byte(2, 2), with_byte(2, 3)
    yield "memory", with_byte(3, 0), with_byte(3, 13)
    yield "flag 2", patch, with_byte(4, 5)
    yield "options", with_options(64), with_options(65)
    yield "long varint", *(with_byte(6, 144, *[128] * n, 0) for n in (3, 4))
    yield "large varint", with_byte(6, *varint(16)), with_byte(6, *varint(16 + 2**32))


@pytest.mark.parametrize(("last", "beyond"), [pytest.param(a, b, id=n) for n, a, b in edges()])
def test_each_rule_holds_from_the_same_value(last, beyond):
    assert is_accepted(BASE, last)
    assert not is_accepted(BASE, beyond)
