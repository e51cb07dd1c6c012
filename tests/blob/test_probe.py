import numpy as np
import pytest

from blobtool.blob import PackOptions, as_blob, derive, make_probe, pack, weightless_graph
from blobtool.errors import BlobtoolError
from blobtool.runtimes import run_model
from examples.model_builder import Graph, serialize
from tests.model.tables import example
from tests.support import ROOT, corpus, need_module

OLD, NEW = example("digits-v1.tflite"), example("digits-v2.tflite")
DIGIT = np.load(ROOT / "examples" / "digits-test.npz")["x"][1]
SIGMOID = (1 / 256, -128)


@pytest.fixture(scope="module")
def probe():
    need_module("tflite_micro")
    return make_probe(OLD, [DIGIT], tolerance=1e-5)


def test_the_probe_tells_the_right_model_from_another(probe):
    need_module("ai_edge_litert")
    blob = pack(OLD, probe=probe)
    assert blob.probe == probe
    assert blob.probe.passes(blob.data, "litert")
    assert not blob.probe.passes(NEW)


@pytest.mark.parametrize("weights_only", [False, True])
def test_successors_get_their_own_expected_output(probe, weights_only):
    old = pack(OLD, PackOptions(weights_only=weights_only), probe=probe)
    new = as_blob(NEW, old)
    assert new.probe.inputs == probe.inputs
    assert new.probe.outputs[0].tolerance == probe.outputs[0].tolerance
    assert new.probe.outputs[0].data == run_model(NEW, DIGIT[None], "tflite-micro")[0].tobytes()
    assert derive(old, {t: t.data.of(new.data) for t in old.table}, weightless_graph(OLD)) == new


def test_floats_are_quantized_for_an_int8_input():
    need_module("tflite_micro")
    probe = make_probe(example("digits-int8-v1.tflite"), [DIGIT.reshape(8, 8)])
    assert probe.inputs[0].array().min() == -128
    assert (probe.outputs[0].dtype, probe.outputs[0].tolerance) == ("int8", 3)


def test_an_input_that_does_not_fit(probe):
    with pytest.raises(BlobtoolError, match=r"shape \[2, 64\]"):
        make_probe(OLD, [np.stack([DIGIT, DIGIT])])
    with pytest.raises(BlobtoolError, match="--probe of its own"):
        as_blob(example("digits-int8-v1.tflite"), pack(OLD, probe=probe))


def test_pack_says_that_tflite_micro_refused_the_model():
    need_module("tflite_micro")
    need_module("ai_edge_litert")
    folder, said = corpus().parent / "cases" / "probe-hides-runtime-failure", []
    model, sample = (folder / "model.tflite").read_bytes(), np.load(folder / "in.npy")
    make_probe(model, [sample], warn=said.append)
    assert "TFLite Micro could not run the model" in said[0]
    assert "comes from litert" in said[0] and "PAD" in said[0]
    assert "readable in the blob" in said[-1]


def test_a_probe_that_a_dead_model_would_pass_is_refused():
    need_module("tflite_micro")
    graph = Graph()
    x, y = graph.input("x", (1, 1), "int8", (1, 0)), graph.tensor("y", (1, 1), "int8", SIGMOID)
    graph.operator("LOGISTIC", [x], [y])
    model = serialize(graph, [y])
    with pytest.raises(BlobtoolError, match="saturated"):
        make_probe(model, [np.float32([-20])])
    with pytest.raises(BlobtoolError, match="smaller --tolerance"):
        make_probe(model, [np.float32([0])], tolerance=255)


@pytest.mark.parametrize("name", ["digits-v1.tflite", "digits-int8-v1.tflite"])
def test_a_saturated_softmax_is_pointed_out(name):
    need_module("tflite_micro")
    loud, unsure = [], []
    make_probe(example(name), [DIGIT * 100], warn=loud.append)
    make_probe(example(name), [np.full(64, 0.1, np.float32)], warn=unsure.append)
    assert "output is saturated" in loud[0]
    assert not any("saturate" in message for message in unsure)


def test_a_sample_in_the_wrong_units_is_pointed_out():
    need_module("tflite_micro")
    said = []
    make_probe(example("digits-int8-v1.tflite"), [DIGIT * 200 + 50], warn=said.append)
    assert any("saturates the model's input" in message for message in said)
