"""The report for a model that was compiled for an Ethos-U."""

import json

import numpy as np
import pytest

from blobtool.blob import pack
from blobtool.delta import Profile, diff, read_header
from blobtool.delta.patch import load_pair
from blobtool.explain import compare
from tests.delta.npu_cases import fine_tuned, npu_cases, program, sides, tflite
from tests.support import corpus, run


def npu_layers(comparison):
    return [layer for layer in comparison.layers if layer.operator.startswith("NPU")]


@pytest.mark.parametrize("codec", [1, 2])
def test_each_layer_has_its_status_its_change_and_its_cost(codec):
    tuned, frozen = fine_tuned(), fine_tuned(seed=1)[0]
    retrained = fine_tuned(seed=2)[0], fine_tuned(seed=3)[0]
    old, new = sides(tuned, (frozen, frozen), retrained)
    old, new = (pack(tflite(program(s, cut=16))) for s in (old, [*new, fine_tuned(8, 9)[0]]))
    comparison = compare(old, new, Profile(codec))
    first, second, third, _ = layers = npu_layers(comparison)
    assert comparison.patch == diff(old, new, Profile(codec))
    assert [layer.status for layer in layers] == ["changed", "same", "retrained", "added"]
    assert (first.label, first.main.tensor.shape) == ("0.0", (32, 1, 1, 24))
    assert first.distance.differing == np.count_nonzero(tuned[0].weights != tuned[1].weights)
    assert second.cost == 0 and first.cost > 100 and third.cost > 700
    assert 0 <= comparison.graph_bytes < 150


@pytest.mark.parametrize("name", npu_cases())
def test_the_report_adds_up(name):
    for base in npu_cases()[name][0], None:
        comparison = compare(base, npu_cases()[name][1], Profile(codec=2))
        assert npu_layers(comparison) and comparison.graph_bytes >= 0
        assert json.dumps(comparison.to_json(), allow_nan=False)


def test_a_real_model_has_the_layers_that_it_had_before_vela():
    def shapes(folder):
        pair = load_pair(*(corpus(f"{folder}/{side}.tflite") for side in ("old", "new")))
        mains = [layer.main for layer in compare(*pair).layers]
        return [(np.prod(t.tensor.shape), t.status) for t in mains if len(t.tensor.shape) > 1]

    assert shapes("ethos-u/kws-int8-last3-u55-128") == shapes("pairs/kws-int8-last3")


def test_the_command_says_what_codec_2_would_save(tmp_path):
    for name, blob in zip("ab", npu_cases()["u55"], strict=True):
        (tmp_path / name).write_bytes(blob.data)
    usual = run("blobtool", "diff", "a", "b", "-o", "1", cwd=tmp_path).stdout
    asked = run("blobtool", "diff", "a", "b", "-o", "2", "--codec", 2, cwd=tmp_path).stdout
    patches = [(tmp_path / name).read_bytes() for name in "12"]
    assert [read_header(patch).codec for patch in patches] == [1, 2]
    assert f"Codec 2: {len(patches[1]):,} bytes" in usual and "Codec 2" not in asked
