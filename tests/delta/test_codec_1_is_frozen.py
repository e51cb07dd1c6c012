"""Released receivers are never upgraded, so today's encoder must go on suiting their decoder.

The encoder is compiled from today's decoder, so the two would change together unnoticed. This holds
both to the decoder of the first release, as built from git history.
"""

import pickle

from blobtool.delta import Profile, _codec, diff
from tests.delta.cases import cases
from tests.delta.npu_cases import npu_cases
from tests.delta.reference.golden import golden
from tests.delta.reference.inventions import invent
from tests.released import build as released

DECODE = """
import pickle, sys
from blobtool.delta import _codec
pairs = pickle.load(sys.stdin.buffer)
pickle.dump([_codec.decode(base, patch) for base, patch in pairs], sys.stdout.buffer)
"""


def by_the_release(pairs):
    """Each result, or None for a refusal."""
    run = released.python("-c", DECODE, input=pickle.dumps(pairs), text=False, check=True)
    return pickle.loads(run.stdout)


def test_the_release_decodes_every_patch_that_is_made_by_default():
    pairs, results = [], []
    for old, new in (cases() | npu_cases()).values():
        for base, window in (old, 0), (old, 256), (None, 0):
            pairs.append((base.data if base else b"", diff(base, new, Profile(window=window))))
            results.append(new.data)
    assert by_the_release(pairs) == results


def test_the_release_reads_invented_patches_as_today_s_decoder_does():
    base = golden("float32.patch")[0]
    pairs = [(base, invent(base, seed)) for seed in range(150)]
    assert by_the_release(pairs) == [_codec.decode(*pair) for pair in pairs]


def test_the_release_refuses_codec_2():
    old, new = npu_cases()["u55"]
    assert by_the_release([(old.data, diff(old, new, Profile(codec=2)))]) == [None]
