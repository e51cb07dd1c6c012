"""The C decoder and the page that specifies codec 2 agree, on sound patches and on others."""

import hashlib
import json
import random
from collections import Counter

import pytest

from blobtool.delta import Profile, apply, diff
from tests.delta.npu_cases import compress, fine_tuned, npu_cases
from tests.delta.reference import Refused, decode
from tests.delta.reference import operations as op
from tests.delta.reference.golden import GOLDEN_CODEC_2
from tests.delta.reference.improviser import Writer
from tests.delta.reference.modes import CODEC_2_MODES
from tests.delta.reference.test_refusals import damaged, is_accepted

INDEX = json.loads((GOLDEN_CODEC_2 / "index.json").read_text())


@pytest.mark.parametrize("name", npu_cases())
def test_both_decoders_read_what_the_encoder_writes_and_agree_on_damage(name):
    old, new = npu_cases()[name]
    patch = diff(old, new, Profile(codec=2, window=1024))
    assert decode(old.data, patch) == new.data
    verdicts = [is_accepted(*pair) for pair in damaged(old.data, patch, random.Random(name))]
    assert False in verdicts


def test_both_decoders_open_the_golden_patches_which_use_every_mode():
    used = set()
    for name, entry in INDEX.items():
        base, patch = ((GOLDEN_CODEC_2 / file).read_bytes() for file in (entry["base"], name))
        for result in apply(base, patch), decode(base, patch, used):
            assert hashlib.sha256(result).hexdigest() == entry["result"], name
    assert CODEC_2_MODES - used == set()


def invented(base, starts, seed):
    """A few operations with any headers, lags, ratios and values, among literals."""
    chance = random.Random(seed)
    writer = Writer(base, chance, codec=2)
    for _ in range(chance.randint(1, 4)):
        if chance.random() < 0.3:
            writer.operate(op.LITERAL)
        if chance.random() < 0.4:
            writer.records(chance.choice([0, 1, 3, 8, 8, 9]))
        else:
            writer.weight_stream(starts)
    return writer.patch(chance.choice([0, 0, 0, 6, 9]))


def test_invented_patches():
    streams = [
        compress(fine_tuned(4, 9, n, kept)[0].weights, n) for n, kept in enumerate([1, 0.2] * 4)
    ]
    base, starts = b"".join(streams), [sum(map(len, streams[:n])) for n in range(len(streams))]
    verdicts = Counter()
    for seed in range(250):
        try:
            patch = invented(base, starts, seed)
        except Refused:
            continue
        verdicts[is_accepted(base, patch)] += 1
    assert verdicts[True] > 80 and verdicts[False] > 20
