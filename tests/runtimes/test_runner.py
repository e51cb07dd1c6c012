import numpy as np
import pytest

from blobtool.blob import pack
from blobtool.errors import BlobtoolError
from blobtool.runtimes import (
    RUNTIMES,
    Runner,
    RuntimeFailed,
    RuntimeMissing,
    random_samples,
    run_model,
)
from examples.model_builder import (
    Graph,
    activations,
    dense_model,
    dense_model_int8,
    options,
    random_layers,
    serialize,
)
from tests.support import corpus, need_module

LAYERS = random_layers(6, 5, 3)
X = np.random.default_rng(1).uniform(-1, 1, (20, 6)).astype(np.float32)


def probabilities():
    powers = np.exp(activations(LAYERS, X)[-1])
    return (powers / powers.sum(axis=1, keepdims=True))[:, None]


@pytest.fixture(scope="module", autouse=True)
def _runtimes():
    for module in "ai_edge_litert", "tflite_micro", "onert":
        need_module(module)


@pytest.fixture(scope="module", params=RUNTIMES)
def runner(request):
    with Runner(request.param) as runner:
        yield runner


@pytest.mark.parametrize("format", ["tflite", "circle"])
def test_every_runtime_runs_both_formats_with_a_slots_padding(runner, format):
    (outputs,) = runner.run(dense_model(LAYERS, format) + b"\xff" * 100, X)
    np.testing.assert_allclose(outputs, probabilities(), atol=1e-6)


def test_inputs_keep_their_order(runner):
    graph = Graph()
    a, b, y = graph.input("a", (2,)), graph.input("b", (2,)), graph.tensor("y", (2,))
    graph.operator("SUB", [a, b], [y], options("Sub"))
    (outputs,) = runner.run(serialize(graph, [y]), [X[:, :2], X[:, 2:4]])
    np.testing.assert_array_equal(outputs, X[:, :2] - X[:, 2:4])


def test_onert_takes_uint8():
    data = corpus("one/luci_conv2d_u8.circle").read_bytes()
    (outputs,) = run_model(data, random_samples(data, 3), "onert")
    assert outputs.dtype == np.uint8 and len(outputs) == 3


@pytest.mark.parametrize("runtime", ["litert", "tflite-micro"])
@pytest.mark.parametrize("name", ["mnist_lstm_int8", "vad_streaming"])
def test_no_state_passes_from_one_sample_to_the_next(runtime, name):
    data = corpus(f"singles/{name}.tflite").read_bytes()
    (outputs,) = run_model(data, random_samples(data, 2)[0][[0, *[1] * 30, 0]], runtime)
    np.testing.assert_array_equal(outputs[1], outputs[-2])
    np.testing.assert_array_equal(outputs[0], outputs[-1])


@pytest.mark.parametrize("runtime", ["litert", "tflite-micro"])
def test_a_stream_keeps_its_state_for_so_many_steps(runtime):
    data = corpus("singles/mnist_lstm_int8.tflite").read_bytes()
    frames = random_samples(data, 8)[0]
    with Runner(runtime) as runner:
        (alone,) = runner.run(data, frames)
        (streams,) = runner.run(data, np.concatenate([frames, frames]), steps=8)
    np.testing.assert_array_equal(streams[:8], streams[8:])
    np.testing.assert_array_equal(streams[0], alone[0])
    assert (streams[:8] != alone).any()


def test_a_model_that_the_preferred_runtime_cannot_run_goes_to_the_next():
    with Runner() as runner:
        (outputs,) = runner.run(dense_model_int8(LAYERS, X, "circle"), X, dequantize=True)
    assert runner.used == "tflite-micro"
    np.testing.assert_allclose(outputs, probabilities(), atol=0.02)


def test_a_failure_gives_the_runtimes_reason_and_the_runner_lives_on():
    with Runner("onert") as runner:
        with pytest.raises(RuntimeFailed, match=r"onert cannot run the model: .*FullyConnected"):
            runner.run(dense_model_int8(LAYERS, X), X)
        assert (runner.predict(dense_model(LAYERS), X) == probabilities().argmax(axis=2).T).all()


def test_a_slow_runtime_is_stopped():
    with Runner("litert", timeout=0.01) as runner, pytest.raises(RuntimeFailed, match="no answer"):
        runner.run(dense_model(LAYERS), X)


@pytest.mark.parametrize("runtime", ["tflite-micro", "onert"])
def test_weights_behind_the_flatbuffer_are_refused_not_misread(runtime):
    data = corpus("one/gen_ext.circle").read_bytes()
    with pytest.raises(RuntimeFailed, match="blobtool pack"):
        run_model(data, random_samples(data), runtime)


def test_a_missing_runtime_names_its_extra(monkeypatch):
    monkeypatch.setattr("blobtool.runtimes.runner.installed", list)
    with pytest.raises(RuntimeMissing, match=r"pip install 'blobtool\[onert\]'"):
        run_model(dense_model(LAYERS, "circle"), X)


@pytest.mark.parametrize(
    ("samples", "words"),
    [
        (X[:, :5], r"shape \[5\]"),
        (X[0], "first axis"),
        (X[:0], "no samples"),
        (X * np.nan, "NaN"),
        ([X, X], "one array for each input"),
        (np.full((1, 6), 200), "do not fit"),
    ],
)
def test_samples_that_do_not_fit_are_refused(samples, words):
    with pytest.raises(BlobtoolError, match=words):
        run_model(dense_model_int8(LAYERS, X), samples)


def test_channels_first_images_are_not_taken_for_channels_last():
    graph = Graph()
    x, y = graph.input("x", (1, 4, 4, 3)), graph.tensor("y", (1, 4, 4, 3))
    graph.operator("ABS", [x], [y])
    with pytest.raises(BlobtoolError, match=r"\[3, 4, 4\]"):
        run_model(serialize(graph, [y]), np.zeros((2, 3, 4, 4)))


def test_onnx_and_its_blob_answer_like_the_tflite_of_the_same_weights():
    need_module("onnxruntime")
    onnx, tflite = (
        corpus(f"formats/kws-{kind}-f32-full/new.{kind}").read_bytes()
        for kind in ("onnx", "tflite")
    )
    samples = random_samples(tflite, 3)[0]
    blob = pack(onnx, keys={"threshold": 0.5})
    with Runner() as runner:
        (expected,) = runner.run(tflite, samples)
        (outputs,) = runner.run(blob.data, samples.reshape(3, -1))
    assert runner.used == "onnx"
    np.testing.assert_allclose(outputs, expected, atol=1e-4)
    with pytest.raises(BlobtoolError, match="litert does not read onnx"):
        run_model(onnx, samples, "litert")
