"""Codec 2: patches between models that were compiled for an Ethos-U."""

import csv
import random
import statistics
import struct

import numpy as np
import pytest

from blobtool.blob import pack
from blobtool.delta import PatchError, Profile, apply, diff, read_header, useful_codec
from blobtool.delta.ethos_u.streams import read_stream
from blobtool.delta.patch import load_pair
from blobtool.model import Span
from tests.delta.cases import cases
from tests.delta.npu_cases import compress, fine_tuned, npu_cases, program, sides, tflite
from tests.support import corpus


def size(old, new, codec=2, window=0):
    patch = diff(old, new, Profile(codec, window=window))
    assert apply(old and old.data, patch) == new.data
    return read_header(patch).body_size


@pytest.mark.parametrize("name", npu_cases())
def test_a_fine_tune_is_much_smaller_than_in_codec_1(name):
    old, new = npu_cases()[name]
    assert useful_codec(new) == 2
    assert size(old, new) < 0.75 * size(old, new, codec=1)
    assert size(old, new, window=4096) <= size(old, new) + 8


@pytest.mark.parametrize("name", npu_cases())
def test_no_patch_is_larger_than_in_codec_1(name):
    old, new = npu_cases()[name]
    for base, window in (old, 16), (old, 256), (None, 0), (cases()["int8"][0], 0), (new, 0):
        assert size(base, new, window=window) <= size(base, new, 1, window)


def test_a_layer_that_is_cut_elsewhere_still_lines_up():
    usual = size(*npu_cases()["u55"])
    for name in "joined", "cut":  # They pay for other commands, and for twice the groups.
        old, new = npu_cases()[name]
        assert size(old, new) < 1.4 * usual < 0.5 * size(None, new)


def test_only_a_profile_with_codec_2_gets_it():
    old, new = npu_cases()["u55"]
    codecs = [read_header(diff(old, new, Profile(codec))).codec for codec in (1, 2, 3)]
    assert (read_header(diff(old, new)).codec, codecs) == (1, [1, 2, 2])


def test_a_model_without_an_npu_gets_the_same_patch_in_any_profile():
    old, new = cases()["int8"]
    assert useful_codec(new) == 1
    assert diff(old, new, Profile(codec=2)) == diff(old, new)


def test_codec_1_does_not_have_codec_2_s_operations():
    old, new = npu_cases()["u55"]
    patch = diff(old, new, Profile(codec=2))
    with pytest.raises(PatchError, match="damaged"):
        apply(old.data, patch[:2] + b"\1" + patch[3:])


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize(
    "flaw",
    [
        lambda stream: stream + bytes(16),
        lambda stream: stream[:-1] + b"\x7f",
        lambda stream: stream[:-32],
        lambda stream: random.Random(0).randbytes(len(stream)),
    ],
    ids=["longer", "other padding", "cut off", "noise"],
)
def test_a_stream_that_is_not_as_vela_writes_it_falls_back_alone(flaw, side):
    layers = sides(fine_tuned(16), *(fine_tuned(64, 32, seed) for seed in (1, 2)))
    blobs = [pack(tflite(program(each))) for each in layers]
    usual = size(*blobs)
    edited = program(layers[side], edit=lambda stream, layer: stream if layer else flaw(stream))
    blobs[side] = pack(tflite(edited))
    assert size(*blobs) <= usual + len(compress(layers[1][0].weights)) + 40


def test_weights_in_the_fast_format_are_patched_as_numbers():
    def fast(layer):
        weights = bytes(32) + layer.weights.astype(np.int8).tobytes()
        commands, constants = program([layer], layout=0, edit=lambda stream, number: weights)
        choose_fast = struct.pack("<I", 1 << 16 | 0x12E)
        return pack(tflite([commands[:-4] + choose_fast + commands[-4:], constants]))

    old, new = map(fast, fine_tuned(64, 128))
    assert size(old, new) < 0.9 * size(old, new, codec=1) < 0.3 * len(new.data)


def test_streams_are_read_as_the_reference_wrote_them():
    chance = np.random.default_rng(0)
    for seed in range(60):
        count, spread = chance.choice([1, 11, 12, 13, 300]), chance.choice([0.6, 3, 100])
        is_kept = chance.random(count) < chance.choice([0, 0.05, 0.6, 1])
        values = (chance.normal(0, spread, count).round().clip(-255, 255) * is_kept).astype(int)
        stream = compress(values, seed)
        assert read_stream(stream, Span(0, len(stream))).values.tolist() == values.tolist()


@pytest.mark.filterwarnings("error")
def test_any_damage_to_a_program_still_gives_a_right_patch():
    chance = random.Random(0)
    sound = [program(each, cut=16, in_ram=True) for each in sides(fine_tuned(), fine_tuned(8))]

    def damaged(part):
        data = bytearray(part[: chance.choice([len(part)] * 3 + [chance.randint(1, len(part))])])
        for _ in range(chance.choice([0, 1, 3, 30])):
            data[chance.randrange(len(data))] = chance.choice([0, 255, chance.randrange(256)])
        return bytes(data)

    for _ in range(120):
        old, new = (pack(tflite([damaged(part) for part in parts])) for parts in sound)
        size(old, new, window=chance.choice([0, 0, 64]))


@pytest.mark.parametrize(
    ("patterns", "least"),
    [(("full-u55", "full-u65"), 4.6), (("last3-u55",), 3.0), (("full-u85",), 4.6)],
)
@pytest.mark.long
def test_the_gain_over_the_first_release_on_real_models(patterns, least):
    with corpus("ethos-u/sizes.tsv").open() as table:
        released = {row[0]: row[1] for row in csv.reader(table, delimiter="\t")}
    gains = []
    for name in (name for name in released if any(pattern in name for pattern in patterns)):
        old, new = load_pair(*(corpus(f"ethos-u/{name}/{side}.tflite") for side in ("old", "new")))
        gains.append(int(released[name]) / len(diff(old, new, Profile(codec=2))))
    assert min(gains) > 2 and statistics.geometric_mean(gains) >= least
