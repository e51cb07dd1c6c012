import random

import pytest

from blobtool.blob import as_blob
from blobtool.errors import BlobtoolError
from blobtool.model import read_model
from tests.blob import fuzz
from tests.support import corpus

SEEDS = fuzz.seeds()


def damaged(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data))
        nearby = data[at] + chance.choice([-16, -8, -4, 4, 8, 16])
        data[at] = chance.choice([0, 255, nearby % 256, chance.randrange(256)])
    return bytes(data)


@pytest.mark.parametrize("seed", range(len(SEEDS)))
def test_damaged_files_are_refused_or_read_without_loss(seed):
    chance = random.Random(seed)
    assert fuzz.check(SEEDS[seed])
    outcomes = [fuzz.check(damaged(SEEDS[seed], chance)) for _ in range(400)]
    assert set(outcomes) == {True, False}


@pytest.mark.parametrize("data", [fuzz.small_model(), *fuzz.small_blobs()[::2]], ids=len)
def test_every_cut_off_file_is_refused(data):
    # The last bytes of a flatbuffer may be padding.
    for size in range(len(data.rstrip(b"\0"))):
        with pytest.raises(BlobtoolError):
            as_blob(data[:size])


def test_a_vector_that_covers_an_offset_is_refused():
    data = bytearray(fuzz.small_model())
    options = read_model(bytes(data)).subgraphs[0].operators[0].options.vector(0, 4)
    data[options.offset - 4] = (len(data) - options.offset) // 4
    with pytest.raises(BlobtoolError, match="also part of something else"):
        as_blob(bytes(data))


def test_a_cut_off_zip_behind_a_model_is_refused():
    with pytest.raises(BlobtoolError, match="zip archive"):
        as_blob(corpus("singles/nl_classifier_labels_zip.tflite").read_bytes()[:-10])
