"""ExecuTorch's programs and data files, against its own runtime."""

import importlib.util
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from blobtool.blob import as_blob, manifest_of, pack, unpack
from tests.formats import models
from tests.formats.models import kernel_call, new_model, pte, pte_method, pte_tensor
from tests.support import corpus, lacking, need_program

EXTRAS = {"keys": {"threshold": 0.5}, "attachments": {"labels.txt": b"yes\nno\n"}}


@pytest.fixture(scope="module")
def answer(tmp_path_factory):
    """The wheel has the C++ runtime with its headers, which needs none of PyTorch."""
    spec = importlib.util.find_spec("executorch")
    if spec is None:
        lacking("needs ExecuTorch's runtime: pip install --no-deps executorch")
    wheel, folder = Path(spec.submodule_search_locations[0]), tmp_path_factory.mktemp("runtime")
    flags = ["-w", "-std=c++17", "-DC10_USING_CUSTOM_GENERATED_MACROS", "-DET_EVENT_TRACER_ENABLED"]
    flags += [f"-I{wheel}/include", f"-I{wheel}/include/executorch/runtime/core/portable_type/c10"]
    flags += [f"-L{wheel}/lib", f"-Wl,-rpath,{wheel}/lib,--no-as-needed", "-lexecutorch"]
    parts = ("threadpool", "kernels_optimized", "kernels_quantized", "backend_xnnpack")
    flags += [f"-lexecutorch_{part}" for part in parts]
    source = Path(__file__).with_name("run_pte.cpp")
    subprocess.run([need_program("c++"), source, *flags, "-o", folder / "run"], check=True)

    def run(*files):
        paths = [folder / f"{number}.blob" for number in range(len(files))]
        for path, data in zip(paths, files, strict=True):
            path.write_bytes(data)
        result = subprocess.run([folder / "run", *paths], capture_output=True)
        assert result.returncode == 0, result.stderr.decode()
        return result.stdout

    return run


@pytest.mark.parametrize("name", ["kws-pte-f32-full", "resnet-pte-xnnpack-int8-full"])
def test_the_blob_gives_the_programs_outputs(answer, name):
    old, new = (path.read_bytes() for path in models.pair(name))
    assert answer(pack(new, **EXTRAS).data) == answer(new) != answer(old)


def test_a_program_and_its_data_file_each_run_as_a_blob(answer):
    files = (
        corpus("formats/kws-ptd-f32-full/program.pte").read_bytes(),
        new_model("kws-ptd-f32-full"),
    )
    program, data = (pack(file, **EXTRAS) for file in files)
    assert answer(program.data, data.data) == answer(*files)
    assert set(program.graph.external) == {tensor.name for tensor in data.graph.inputs}
    assert (program.format, data.format) == ("executorch", "executorch-data")


@pytest.mark.parametrize("name", ["kws-pte-f32-full", "kws-ptd-f32-full"])
def test_the_tensors_are_those_of_the_same_model_in_onnx(name):
    def weights(blob):
        return {(t.shape, bytes(t.data.of(blob.data))) for t in blob.table if t.dtype == "float32"}

    blob = pack(new_model(name), **EXTRAS)
    assert unpack(as_blob(blob.data)) == new_model(name)
    assert len(weights(blob)) == 20
    assert weights(blob) == weights(pack(new_model("kws-onnx-f32-full")))


def test_xnnpack_weights_and_scales_stand_for_the_float_weights():
    quantized, exact = (
        pack(new_model("kws-pte-xnnpack-int8-full")),
        pack(new_model("kws-pte-f32-full")),
    )
    (weights,), (floats,) = (
        [t for t in b.table if t.shape == (12, 64)] for b in (quantized, exact)
    )
    steps = np.frombuffer(weights.data.of(quantized.data), np.int8).reshape(12, 64)
    values = np.frombuffer(floats.data.of(exact.data), np.float32).reshape(12, 64)
    scales = np.array(weights.quantization.scales(quantized.data))[:, None]
    assert np.abs(values / scales - steps).max() <= 0.51
    assert quantized.operator_of[weights.place] == "FullyConnected"
    assert quantized.graph.required_operators == ("XnnpackBackend",)
    assert quantized.graph.io_hash == exact.graph.io_hash


def test_cortex_m_kernels_and_a_channels_last_input():
    manifest = manifest_of(pack(new_model("resnet-pte-cortexm-int8-full")))
    assert [port.shape for port in manifest.inputs + manifest.outputs] == [[1, 32, 32, 3], [1, 10]]
    convolutions = [t for t in manifest.tensors if t.operator == "cortex_m::quantized_conv2d.out"]
    assert sum(t.dtype == "int8" for t in convolutions) == 9


def test_an_ethos_u_delegate():
    commands = struct.pack("<4sB3xI", b"COP1", 1, 7) + bytes(9)
    stream = models.vela_stream(cmd_data=commands, weight_data=b"weights", scratch_size=bytes(4))
    blob = pack(models.delegated("EthosUBackend", stream))
    (node,) = blob.graph.operators
    assert [tensor.data.of(blob.data) for tensor in node.inputs] == [commands, b"weights"]
    assert (node.name, blob.graph.accelerator) == ("EthosUBackend", "ethos-u55-128")


def test_another_delegate_is_one_tensor_of_bytes():
    blob = pack(models.delegated("NeutronBackend", b"microcode"))
    assert [tensor.data.of(blob.data) for tensor in blob.table] == [b"microcode"]
    assert blob.graph.required_operators == ("NeutronBackend",)


def test_the_ports_are_those_of_every_method_that_computes():
    def adding(name, size):
        values = [pte_tensor([size]), pte_tensor([1], buffer=1), pte_tensor([size])]
        return pte_method(name, values, [kernel_call(0, 1, 2, 2)])

    setting = pte_method("get_scale", [{0: models.INT, 1: {}}], [])
    blob = pack(pte([adding("encode", 3), setting, adding("forward", 2)], [b"1234"]))
    inputs = [(tensor.name, tensor.shape) for tensor in blob.graph.inputs]
    assert inputs == [("forward.input0", (2,)), ("encode.input0", (3,))]
    assert [tensor.data.of(blob.data) for tensor in blob.table] == [b"1234", b"1234"]
