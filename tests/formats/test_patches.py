"""Patches for the formats that keep their bytes in place, and for raw files."""

import csv
from statistics import geometric_mean

import numpy as np
import pytest

from blobtool.blob import PackOptions, load_blob, pack
from blobtool.delta import Profile, apply, diff
from tests.formats.models import onnx_model, pair
from tests.released import build as released
from tests.support import corpus

RAW = PackOptions(raw=True)


def gains(*words):
    """The release's patch ÷ ours, for the pairs whose names have one of these words."""
    with corpus("formats/sizes.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    chosen = [row for row in rows if any(word in row["pair"] for word in words)]
    return [int(row["released"]) / len(diff(*map(load_blob, pair(row["pair"])))) for row in chosen]


@pytest.mark.parametrize(
    ("words", "least"),
    [(("qdq", "xnnpack", "cortexm"), 1.3), (("onnx-f32-full",), 1.3), (("pte-f32", "ptd"), 1.02)],
    ids=["int8", "onnx-floats", "executorch-floats"],
)
def test_patches_are_smaller_than_the_releases(words, least):
    ratios = gains(*words)
    assert geometric_mean(ratios) >= least
    assert min(ratios) >= 1


def test_a_raw_blob_keeps_its_bytes_and_gains_the_smaller_patch(tmp_path):
    paths = pair("kws-onnx-qdq-full")
    result = released.run("blobtool", "pack", paths[0], "--raw", "-o", tmp_path / "old.blob")
    assert result.returncode == 0, result.stderr
    old = load_blob(tmp_path / "old.blob")
    new = load_blob(paths[1], old)
    assert (old, new.format) == (load_blob(paths[0], RAW), "raw")
    assert len(diff(old, new)) <= len(diff(*map(load_blob, paths))) + 4


def test_the_release_asks_to_be_upgraded_for_a_blob_that_it_cannot_read(tmp_path):
    (tmp_path / "m.blob").write_bytes(load_blob(pair("kws-onnx-qdq-full")[0]).data)
    assert "Upgrade" in released.run("blobtool", "inspect", tmp_path / "m.blob").stderr


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_floats_at_any_offset_cost_the_same(dtype):
    chance = np.random.default_rng(1)
    old = chance.normal(0, 0.1, 20_000)
    sides = [side.astype(dtype).tobytes() for side in (old, old + chance.normal(0, 1e-3, old.size))]

    def size(offset):
        return len(diff(*(pack(bytes(offset) + side + bytes(512), RAW) for side in sides)))

    assert max(map(size, (257, 258, 259))) <= 1.003 * size(256)


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
@pytest.mark.parametrize("order", [(0, 2, 3, 1), (1, 2, 3, 0)])
def test_a_transposed_copy_of_a_tensor_costs_little(dtype, order):
    weights = np.random.default_rng(2).normal(0, 30, (24, 32, 3, 3)).astype(dtype)
    alone, both = (
        pack(onnx_model([], constants).SerializeToString())
        for constants in ({"w": weights}, {"w": weights, "copy": weights.transpose(order)})
    )
    assert len(diff(None, both)) < 1.03 * len(diff(None, alone))
    assert apply(None, diff(None, both, Profile(window=4096))) == both.data
