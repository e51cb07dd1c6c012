import numpy as np
import pytest

from blobtool.blob import PackOptions, manifest_of, pack, unpack, weightless_graph
from blobtool.errors import BlobtoolError
from blobtool.layouts import TAGS, parse_choices
from tests.layouts.onednn import ENUM, OneDnn
from tests.model import tables
from tests.model.tables import build, example, one_layer
from tests.support import corpus


@pytest.fixture(scope="module")
def onednn():
    return OneDnn()


def packed(model, choices):
    options = PackOptions(weights_only=True, layouts=tuple(parse_choices(choices).items()))
    blob = pack(model, options)
    assert unpack(blob, weightless_graph(model)) == model
    return blob


def layer(code, shape, channels, dtype):
    weights = np.random.default_rng(0).integers(1, 128, shape).astype(dtype)
    kind = tables.INT8 if dtype == "int8" else tables.FLOAT32
    return weights, build(one_layer(shape, code, (1, 9, 9, channels), kind, weights.tobytes()))


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("tag", ENUM)
def test_every_tag_is_onednn_s(onednn, tag, dtype):
    assert tuple(ENUM) == TAGS
    if len(tag) == 2:
        weights, model = layer(tables.FULLY_CONNECTED, (5, 3), 3, dtype)
        wanted = onednn.reorder(weights, (5, 3), "oi", tag)
    elif "g" in tag:
        weights, model = layer(tables.DEPTHWISE_CONV_2D, (1, 2, 3, 11 * 3), 11, dtype)
        wanted = onednn.reorder(weights, (11, 3, 1, 2, 3), "hwigo", tag)
    else:
        weights, model = layer(tables.CONV_2D, (19, 2, 3, 21), 21, dtype)
        wanted = onednn.reorder(weights, (19, 21, 2, 3), "ohwi", tag)
    blob = packed(model, tag)
    assert blob.tensors[0].data.of(blob.data) == wanted
    assert manifest_of(blob).tensors[0].layout == tag


@pytest.mark.parametrize("tag", [tag for tag in TAGS if "g" in tag])
def test_grouped_convolutions(onednn, tag):
    weights, model = layer(tables.CONV_2D, (3 * 10, 2, 3, 5), 3 * 5, "float32")
    plain = np.ascontiguousarray(weights.transpose(0, 3, 1, 2))
    blob = packed(model, f"conv={tag}")
    wanted = onednn.reorder(plain, (3, 10, 5, 2, 3), "goihw", tag)
    assert blob.tensors[0].data.of(blob.data) == wanted


def test_utensor_gets_transposed_weights_and_the_same_biases():
    plain, blob = pack(example()), packed(example(), "utensor")
    for before, after in zip(plain.table, blob.table, strict=True):
        values = np.frombuffer(before.data.of(plain.data), np.float32).reshape(before.shape)
        assert after.data.of(blob.data) == values.T.tobytes()
    assert manifest_of(blob).wof_offset is None


def test_the_model_s_own_layouts_change_nothing():
    assert packed(example(), "oi, ohwi, hwigo") == packed(example(), "cmsis-nn")


def test_float16_weights_are_found_behind_their_dequantize():
    blob = packed(corpus("pairs/resnet-f16-full/old.tflite").read_bytes(), "CONV_2D=hwio")
    assert {t.layout for t in blob.tensors if len(t.shape) == 4} == {"hwio"}


@pytest.mark.parametrize(
    ("choices", "words"),
    [("HWIO", "case matters"), ("pool=hwio", "no operator kind"), ("conv=io", "no height")],
)
def test_bad_choices(choices, words):
    with pytest.raises(BlobtoolError, match=words):
        parse_choices(choices)


def test_what_cannot_be_reordered_is_refused():
    with pytest.raises(BlobtoolError, match="it is int4"):
        packed(build(one_layer(dtype=tables.INT4, data=bytes(16))), "io")
    with pytest.raises(BlobtoolError, match="--weights-only"):
        PackOptions(layouts=(("fc", "io"),))
