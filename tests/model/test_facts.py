"""Hashes, roles and needs."""

import numpy as np
import pytest

from blobtool.model import (
    accelerator,
    arena_lower_bound,
    constants,
    graph_hash,
    io_hash,
    quantization_hash,
    read_model,
    structural,
    trainable,
    with_metadata,
)
from tests.model import tables
from tests.model.tables import build, example, ints, one_layer, operators_of, tensor, tensors_of
from tests.support import corpus


def reshaping(shape=(2, 2)):
    root = one_layer()
    root[1].append({0: np.int8(tables.RESHAPE)})
    root[4].append({0: ints(*shape).tobytes()})
    tensors_of(root).extend([tensor("shape", [2], 2, tables.INT32), tensor("z", [2, 2])])
    operators_of(root).append({0: 1, 1: ints(2, 3), 2: ints(4)})
    return root


def graph_of(root):
    return graph_hash(read_model(build(root)))


def test_retraining_keeps_the_graph_hash_and_changes_the_quantization_hash():
    old, new = (read_model(example(f"digits-int8-v{n}.tflite")) for n in (1, 2))
    assert (graph_hash(old), io_hash(old)) == (graph_hash(new), io_hash(new))
    assert quantization_hash(old.tensors(), old.data) != quantization_hash(new.tensors(), new.data)
    assert io_hash(old) != io_hash(read_model(example()))


def test_the_graph_hash_covers_shape_constants_and_options_but_no_names():
    renamed, with_relu = reshaping(), reshaping()
    tensors_of(renamed)[1][3] = "a much longer name"
    operators_of(with_relu)[0] |= {3: np.uint8(8), 4: {0: np.int8(1)}}
    assert structural(read_model(build(reshaping()))) == {(0, 3)}
    assert graph_of(renamed) == graph_of(reshaping())
    assert len({graph_of(root) for root in (reshaping(), reshaping((1, 4)), with_relu)}) == 3


def test_the_quantization_hash_covers_activations():
    data = bytearray(example("digits-int8-v1.tflite"))
    model = read_model(bytes(data))
    data[model.inputs[0].quantization.zero_point.offset] ^= 1
    assert quantization_hash(model.tensors(), data) != quantization_hash(
        model.tensors(), model.data
    )


def test_constants_come_in_order_of_first_use():
    root = reshaping()
    operators_of(root).reverse()
    tensors_of(root).append(tensor("unused", [2], 2, tables.INT32))
    assert [t.name for t in constants(read_model(build(root)))] == ["shape", "w", "unused"]


@pytest.mark.parametrize(
    ("settings", "places"),
    [
        (tables.training_settings(0, 1), {(0, 1)}),
        (tables.training_settings(), set()),
        (build({8: 4}, b"CTR0"), None),
    ],
)
def test_trainable_tensors_are_the_weights_of_the_listed_operators(settings, places):
    plus = with_metadata(build(reshaping(), b"CIR0"), "CIRCLE_TRAINING", settings)
    assert trainable(read_model(plus)) == places


def test_the_arena_bound_is_the_widest_step():
    assert arena_lower_bound(read_model(example())) == (64 + 64) * 4
    resnet = read_model(corpus("pairs/resnet-int8-full/old.tflite").read_bytes())
    assert arena_lower_bound(resnet) == 3 * 32 * 32 * 16  # A skip connection keeps a third alive.


def test_vela_s_configuration():
    vela = read_model(corpus("singles/person_detect_vela.tflite").read_bytes())
    assert accelerator(vela) == "ethos-u55-256"
    assert accelerator(read_model(example())) is None
