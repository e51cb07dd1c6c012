from itertools import permutations

import numpy as np
import pytest

from blobtool.blob import load_blob
from blobtool.errors import BlobtoolError
from blobtool.training import merge, rebase
from tests.training.training_support import EXAMPLES, arrays, changed, dense, nudged

BASE = dense(4, 5, 6, 3)
CHILDREN = [nudged(BASE, {7, 8}, by) for by in (0.1, 0.2, 9.0)]


@pytest.mark.parametrize(
    ("samples", "method", "moved"),
    [
        (None, "mean", 3.1),
        ([6, 3, 1], "mean", 1.02),
        ([1, 1, 0], "mean", 0.15),
        ([1, 1, 9], "median", 0.2),
    ],
)
def test_a_merge_moves_only_the_trained_tensors(samples, method, moved):
    merged = merge(BASE, CHILDREN, samples, method)
    assert changed(BASE, merged) == {7, 8}
    np.testing.assert_allclose(arrays(merged)[7], arrays(BASE)[7] + moved, atol=1e-6)


def test_the_order_of_children_does_not_change_the_version():
    orders = permutations(zip(CHILDREN, [7, 11, 13], strict=True))
    assert len({merge(BASE, *zip(*order, strict=True)) for order in orders}) == 1
    assert merge(BASE, [CHILDREN[0]] * 3, [1, 7, 5]) == CHILDREN[0]


def test_a_child_that_left_a_tensor_alone_counts_with_the_base_values():
    merged = merge(BASE, [nudged(BASE, {5}, 1), nudged(BASE, {8}, 1)], [3, 1])
    np.testing.assert_allclose(arrays(merged)[5], arrays(BASE)[5] + 0.75, atol=1e-6)


def test_integers_merge_only_on_the_same_scales():
    base = load_blob(EXAMPLES / "digits-int8-v1.tflite")
    bias = {base.table[-1].index}
    children = [nudged(base, bias, 1), nudged(base, bias, 9)]
    assert merge(base, children, [2, 1]) == nudged(base, bias, 4)
    with pytest.raises(BlobtoolError, match="scales differ"):
        merge(base, [load_blob(EXAMPLES / "digits-int8-v2.tflite")])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (([],), "nothing to merge"),
        ((CHILDREN, [1]), "3 versions and 1"),
        ((CHILDREN, [0, 0, 0]), "all 0"),
        ((CHILDREN, [2, -1, 1]), "negative"),
        ((CHILDREN, None, "mode"), "mean or median"),
        (([dense(4, 5, 7, 3)],), "another model"),
        (([*CHILDREN, nudged(BASE, {8}, np.inf)], None, "median"), "infinity"),
    ],
)
def test_merge_refusals(arguments, words):
    with pytest.raises(BlobtoolError, match=words):
        merge(BASE, *arguments)


def test_a_rebase_carries_the_trained_layers_and_warns_of_other_features():
    new = nudged(BASE, {1})
    blob, tensors, (warning,) = rebase(BASE, CHILDREN[0], new)
    assert blob == nudged(new, {7, 8}, 0.1) and {t.index for t in tensors} == {7, 8}
    assert "Measure the accuracy" in warning


def test_a_layer_that_both_changed_is_replaced_or_added_to():
    new = nudged(BASE, {7}, 1)
    replaced, added = (rebase(BASE, CHILDREN[0], new, add=add) for add in (False, True))
    assert replaced.blob == CHILDREN[0] and "--add" in replaced.warnings[0]
    np.testing.assert_allclose(arrays(added.blob)[7], arrays(BASE)[7] + 1.1, atol=1e-6)
    assert not added.warnings


def test_a_deeper_base_is_matched_from_its_output():
    new = dense(4, 9, 5, 6, 3, seed=1)
    blob = rebase(BASE, CHILDREN[0], new).blob
    assert changed(new, blob) == {10, 11}
    assert (arrays(blob)[10] == arrays(CHILDREN[0])[7]).all()


def test_rebase_refusals():
    with pytest.raises(BlobtoolError, match=r"\[3, 6\], but float32 \[4, 6\]"):
        rebase(BASE, CHILDREN[0], dense(4, 5, 6, 4))
    with pytest.raises(BlobtoolError, match="no counterpart"):
        rebase(BASE, nudged(BASE, {1}), dense(6, 3))
    with pytest.raises(BlobtoolError, match="equals its base"):
        rebase(BASE, BASE, CHILDREN[0])
    old, new = (load_blob(EXAMPLES / f"digits-int8-{v}.tflite") for v in ("v1", "v2"))
    with pytest.raises(BlobtoolError, match="other scales"):
        rebase(old, nudged(old, {old.table[-1].index}, 1), new)
