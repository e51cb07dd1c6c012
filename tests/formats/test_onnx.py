"""ONNX models, against the onnx package's reader and ONNX Runtime."""

import numpy as np
import pytest

from blobtool.blob import PackOptions, as_blob, manifest_of, pack, unpack
from blobtool.delta import diff
from blobtool.errors import BlobtoolError
from tests.formats.models import new_model, onnx_layer, onnx_model, pair
from tests.support import need_module

NAMES = ["kws-onnx-f32-full", "kws-onnx-qdq-full", "resnet-onnx-qdq-head"]


@pytest.fixture
def onnx():
    need_module("onnx")
    import onnx

    return onnx


def answer(model):
    need_module("onnxruntime")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    (port,) = session.get_inputs()
    sample = np.random.default_rng(0).standard_normal(port.shape, np.float32)
    return session.run(None, {port.name: sample})[0]


def assert_tensors_are_the_initializers(onnx, blob):
    listed = {tensor.name: tensor for tensor in manifest_of(blob).tensors}
    for proto in onnx.load_from_string(unpack(blob)).graph.initializer:
        array, tensor = onnx.numpy_helper.to_array(proto), listed[proto.name]
        assert (tensor.dtype, tuple(tensor.shape)) == (array.dtype.name, array.shape)
        if tensor.layout != "compressed":
            assert blob.data[tensor.offset : tensor.offset + tensor.size] == array.tobytes()
    return listed


@pytest.mark.parametrize("name", NAMES)
def test_the_blob_is_still_the_model(onnx, name):
    model = new_model(name)
    blob = pack(model, keys={"threshold": 0.5}, attachments={"labels.txt": b"yes\nno\n" * 9999})
    assert blob.data.startswith(model) and unpack(as_blob(blob.data)) == model
    assert (blob.format, as_blob(blob.data).keys) == ("onnx", {"threshold": 0.5})
    assert np.ptp(answer(model)) > 0
    assert np.array_equal(answer(blob.data), answer(model))
    onnx.checker.check_model(blob.data)
    assert_tensors_are_the_initializers(onnx, blob)


def test_the_runtime_skips_the_trailer_after_a_model_of_any_length():
    model = onnx_layer()
    for length in range(16):
        model.doc_string = "x" * length
        data = model.SerializeToString()
        assert np.array_equal(answer(pack(data).data), answer(data))


def test_qdq_weights_have_their_scales_and_belong_to_the_layer_that_uses_them(onnx):
    model = new_model("kws-onnx-qdq-full")
    stored = {p.name: p for p in onnx.load_from_string(model).graph.initializer}
    weights = next(t for t in manifest_of(pack(model)).tensors if t.name == "fc.weight_quantized")
    assert (weights.operator, weights.quantization.axis) == ("Gemm", 0)
    assert np.array_equal(
        np.float32(weights.quantization.scale), stored["fc.weight_scale"].float_data
    )


def test_a_qoperator_fine_tune(onnx, tmp_path):
    need_module("onnxruntime")
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        def __init__(self):
            self.left = iter(np.random.default_rng(0).standard_normal((4, 1, 1, 49, 10), "f"))

        def get_next(self):
            return next(({"x": sample} for sample in self.left), None)

    models, style = [], quantization.QuantFormat.QOperator
    for path in pair("kws-onnx-f32-full"):
        source = onnx.load(path)
        quantization.quantize_static(source, tmp_path / "q", Samples(), style, per_channel=True)
        models.append((tmp_path / "q").read_bytes())
    old, new = map(pack, models)
    assert np.array_equal(answer(new.data), answer(models[1]))
    listed = assert_tensors_are_the_initializers(onnx, new)
    for name, operator, channels in ("c.2", "QLinearConv", 64), ("fc", "com.microsoft.QGemm", 12):
        weights = listed[f"{name}.weight_quantized"]
        grid = weights.quantization
        assert (weights.operator, len(grid.scale), grid.axis) == (operator, channels, 0)
    unread = [pack(b"?" + model, PackOptions(raw=True)) for model in models]
    assert len(diff(old, new)) < len(diff(*unread)) / 1.2


def test_inputs_and_outputs(onnx):
    weights = np.zeros((8, 4), np.float32)
    ports = [("x", ["batch", 8]), ("w", [8, 4])]  # Older exporters list weights as inputs.
    model = onnx_model([("MatMul", ["x", "w"], ["y"])], {"w": weights}, ports)
    graph = pack(model.SerializeToString()).graph
    assert [(t.name, t.dtype, t.shape) for t in graph.inputs] == [("x", "float32", (-1, 8))]
    hashes = [pack(onnx_layer(n).SerializeToString()).graph.io_hash for n in (4, 4, 5)]
    assert hashes[0] == hashes[1] != hashes[2] != graph.io_hash


@pytest.mark.parametrize("raw", [False, True])
def test_the_quantization_of_an_input(onnx, raw):
    zero = onnx.helper.make_tensor("zero", 3, [], b"\xf9" if raw else [-7], raw)
    constants = {"scale": np.array(0.25, np.float32), "zero": zero}
    model = onnx_model([("DequantizeLinear", ["x", "scale", "zero"], ["y"])], constants)
    grid = manifest_of(pack(model.SerializeToString())).inputs[0].quantization
    assert (grid.scale, grid.zero_point) == ([0.25], [-7])


def nested(onnx, weights):
    """Weights in a Constant node, inside the branches of an If."""
    nodes = [("Constant", [], ["w"], {"value": weights}), ("MatMul", ["x", "w"], ["y"])]
    branch = onnx_model(nodes, {}, inputs=()).graph
    choice = ("If", ["flag"], ["y"], {"then_branch": branch, "else_branch": branch})
    return onnx_model([choice], {"flag": np.array(True)}).SerializeToString()


def test_constant_nodes_and_nested_graphs(onnx):
    blob = pack(nested(onnx, onnx_layer().graph.initializer[0]))
    assert blob.graph.required_operators == ("If", "MatMul")
    assert [(t.name, t.data.size) for t in blob.table] == [("flag", 1), ("w", 128), ("w", 128)]


@pytest.mark.parametrize("options", [PackOptions(), PackOptions(raw=True)])
def test_weights_in_another_file_are_refused(onnx, tmp_path, options):
    model = onnx_layer()
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    for data in (tmp_path / "m.onnx").read_bytes(), nested(onnx, model.graph.initializer[0]):
        with pytest.raises(BlobtoolError, match="weights are not in this file: w "):
            pack(data, options)
