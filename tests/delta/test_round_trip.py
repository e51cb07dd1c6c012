"""Every patch gives its result, and each kind of change is coded about as well as it can be."""

import lzma
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blobtool.blob import PackOptions, load_blob, pack
from blobtool.delta import PatchError, Profile, apply, diff, read_header, tasks
from examples.model_builder import Graph, serialize
from tests.delta.cases import FLOATS, INTEGERS, STEP, add, cases, layer, single, trained
from tests.support import corpus, corpus_names

RAW = PackOptions(raw=True)
WINDOWS = 0, 16, 256, 4096


def round_trip(old, new, window=0):
    patch = diff(old, new, Profile(window=window))
    assert apply(old and old.data, patch) == new.data
    assert read_header(patch).window == window
    return read_header(patch).body_size


@pytest.mark.parametrize("name", cases())
def test_every_mode_round_trips_in_every_profile(name):
    old, new = cases()[name]
    for window in WINDOWS:
        for pair in (old, new), (new, old), (None, new):
            round_trip(*pair, window)
    assert round_trip(new, new) <= 5


@pytest.mark.parametrize("name", sorted(set(cases()) - {"retrained", "raw", "odd float16"}))
def test_every_kind_of_fine_tune_beats_xz_with_the_base_at_hand(name):
    old, new = cases()[name]
    rival = len(lzma.compress(old.data + new.data)) - len(lzma.compress(old.data))
    assert round_trip(old, new) < 0.93 * rival


def test_a_recalibration_costs_under_two_bits_a_bias():
    weights = trained((512, 16))[0]
    assert round_trip(pack(layer(weights)), pack(layer(weights, input_scale=0.0513))) < 128


@pytest.mark.parametrize("dtype", FLOATS)
def test_whole_steps_are_found_again(dtype):
    assert round_trip(*cases()[f"stepped {dtype}"]) < 640 * 3.5 / 8


@pytest.mark.parametrize("shape", [(16, 40), (640,)])
@pytest.mark.parametrize("dtype", FLOATS)
def test_whole_steps_from_zero_are_found_with_any_base_or_none(dtype, shape):
    counts = np.random.default_rng(0).integers(-3, 4, shape)
    new = pack(single(counts * STEP.size, dtype))
    unrelated, zeros = (pack(single(v, dtype)) for v in (trained(shape)[0], np.zeros(shape)))
    assert round_trip(unrelated, new) < 640 * 3.5 / 8
    assert round_trip(None, new) < round_trip(None, zeros) + 640 * 3.5 / 8


def test_tensors_are_matched_by_content_when_renamed_and_reordered():
    pairs = [trained((32, 32), seed, size=0.001) for seed in range(6)]

    def model(side, order):
        graph = Graph()
        return pack(serialize(graph, [add(graph, pairs[n][side], "float16") for n in order]))

    in_order = round_trip(model(0, range(6)), model(1, range(6)))
    assert round_trip(model(0, range(6)), model(1, [4, 2, 5, 0, 3, 1])) < in_order + 40


@pytest.mark.parametrize("shape", [(70, 48), (3, 2000)])
def test_large_tensors_are_coded_in_bands(shape, monkeypatch):
    old, new = (pack(single(values, "float32")) for values in trained(shape, size=1e-4))
    whole = round_trip(old, new)
    monkeypatch.setattr(tasks, "_MOST_ELEMENTS", 1024)
    assert round_trip(old, new) < 1.2 * whole


pieces = st.lists(
    st.one_of(
        st.binary(max_size=40), st.builds(bytes.__mul__, st.binary(max_size=4), st.integers(0, 400))
    ),
    min_size=1,
    max_size=8,
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(pieces, st.randoms(use_true_random=True), st.sampled_from(WINDOWS))
def test_any_bytes_round_trip(parts, chance, window):
    shuffled = chance.choices(parts, k=len(parts))
    round_trip(*(pack(b"x" + b"".join(side), RAW) for side in (parts, shuffled)), window)


def any_tensor(chance, dtype):
    """Of any shape, with any bit patterns for values and scales."""
    shape = [chance.choice([1, 2, 3, 8, 18, 40]) for _ in range(chance.randint(1, 3))]
    shape[-1] *= 2
    numbers = np.random.default_rng(chance.getrandbits(32))
    axis = chance.randrange(len(shape))
    count = chance.choice([1, shape[axis], shape[axis], 3])
    patterns = numbers.integers(0, 2**32, count, np.uint32).view(np.float32)
    scales = chance.choice([patterns, numbers.uniform(0.9, 1.1, count), np.zeros(count)])
    size = chance.choice([1e-30, 1, 100, 1e4, 1e9, 1e18, 1e38])
    with np.errstate(all="ignore"):
        values = numbers.standard_t(2, shape) * size
        graph = Graph()
        zeros = np.full(count, chance.choice([0, 0, 128, -(2**40)]))
        return pack(serialize(graph, [add(graph, values, dtype, (scales, zeros), axis)]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS, "uint8", "uint16", "float64", "bool"])
def test_any_two_tensors_round_trip(dtype):
    chance = random.Random(dtype)
    for _ in range(25):
        round_trip(any_tensor(chance, dtype), any_tensor(chance, dtype), chance.choice(WINDOWS))


def related_layers(chance):
    """A fine-tune that also changes shape, which moves old rows against new ones."""
    shape = [chance.choice([1, 2, 9, 30]), *chance.choice([[], [3, 3]]), chance.choice([2, 18, 70])]
    sides = trained(shape, chance.getrandbits(8), size=chance.choice([0, 0.002, 0.1]))
    dtype, axis = chance.choice([*INTEGERS, *FLOATS]), chance.choice([0, 0, len(shape) - 1])
    for values in sides:
        rows, columns = (chance.choice([None, None, -2]) for _ in "rc")
        part = values[: rows if shape[0] > 2 else None, ..., : columns if shape[-1] > 2 else None]
        yield pack(layer(part, dtype, axis=axis, input_scale=chance.choice([0.05, 0.06])))


def test_related_layers_round_trip_under_any_window():
    chance = random.Random(0)
    for _ in range(150):
        round_trip(*related_layers(chance), chance.choice([0, *(2**n for n in range(1, 14))]))


def test_unrelated_real_models_round_trip():
    paths = [corpus(name) for name in corpus_names("singles/*.tflite", "one/*.circle")]
    blobs = [load_blob(path) for path in paths if path.stat().st_size < 100_000]
    for old, new in zip(blobs, [*blobs[1:], blobs[0]], strict=True):
        round_trip(old, new)


@pytest.mark.parametrize("profile", [Profile(codec=0), Profile(memory=2048), Profile(window=3000)])
def test_a_profile_that_cannot_be_served_is_refused(profile):
    with pytest.raises(PatchError):
        diff(*cases()["int8"], profile)


def test_a_newer_device_gets_the_codec_that_we_have():
    assert read_header(diff(*cases()["int8"], Profile(codec=2, memory=8192))).codec == 1
