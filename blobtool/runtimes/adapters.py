"""Each runtime behind one interface. Only the worker process imports the runtimes.

An adapter loads a model and returns a function from one sample's inputs to its outputs. Its second
argument says whether to start from the model's initial state, or to go on from the last sample's.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from blobtool.runtimes.ports import Array

Invoke = Callable[[list[Array], bool], list[Array]]

_ARENA = 64 << 20
"""TFLite Micro's default arena, ten times the file, is too small for many real models."""


def litert(path: Path, outputs: int) -> Invoke:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    def load() -> Any:
        # Without the XNNPACK delegate, whose rounding is further from a microcontroller's.
        kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        loaded = Interpreter(model_content=data, experimental_op_resolver_type=kernels)
        loaded.allocate_tensors()
        return loaded

    data = _as_tflite(path.read_bytes())
    interpreter = load()
    sources = [port["index"] for port in interpreter.get_input_details()]
    results = [port["index"] for port in interpreter.get_output_details()]
    # A streaming model keeps its state in resources, which only loading it again resets.
    has_resources = any(t["dtype"] is np.object_ for t in interpreter.get_tensor_details())

    def invoke(inputs: list[Array], reset: bool) -> list[Array]:
        nonlocal interpreter
        if reset:
            interpreter = load() if has_resources else interpreter
            interpreter.reset_all_variables()
        for index, values in zip(sources, inputs, strict=True):
            interpreter.set_tensor(index, values)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in results]

    return invoke


def _as_tflite(data: bytes) -> bytes:
    """LiteRT wants its own identifier and a version field that circle files leave out."""
    if data[4:8] != b"CIR0":
        return data
    import flatbuffers
    from circle_schema.v0_10.circle.Model import ModelT

    model = ModelT.InitFromPackedBuf(data, 0)  # type: ignore[no-untyped-call]
    model.version = 3
    builder = flatbuffers.Builder(len(data))
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def tflite_micro(path: Path, outputs: int) -> Invoke:
    from tflite_micro.python.tflite_micro.runtime import Interpreter

    data = path.read_bytes()
    interpreter = Interpreter.from_bytes(data, arena_size=_ARENA + 2 * len(data))

    def invoke(inputs: list[Array], reset: bool) -> list[Array]:
        if reset:
            interpreter.reset()
        for index, values in enumerate(inputs):
            interpreter.set_input(values, index)
        if interpreter.invoke():
            raise RuntimeError("a kernel failed")
        return [interpreter.get_output(index).copy() for index in range(outputs)]

    return invoke


def onert(path: Path, outputs: int) -> Invoke:
    # The package's own `session.infer` fails on uint8 inputs, so this drives the binding.
    from onert.native.libnnfw_api_pybind import infer, prepare_config

    session = infer.nnfw_session(str(path), "cpu")
    prepared = False

    def invoke(inputs: list[Array], reset: bool) -> list[Array]:
        nonlocal prepared
        if not prepared:
            _fix_unknown_sizes(session, inputs)
            session.set_prepare_config(prepare_config.ENABLE_INTERNAL_OUTPUT_ALLOC)
            session.prepare()
            prepared = True
        for index, values in enumerate(inputs):
            session.set_input(index, values)
        session.run()
        return [session.get_output(index).copy() for index in range(outputs)]

    return invoke


def _fix_unknown_sizes(session: Any, inputs: list[Array]) -> None:
    for index, values in enumerate(inputs):
        port = session.input_tensorinfo(index)
        if -1 in port.dims:
            port.dims = list(values.shape)
            session.set_input_tensorinfo(index, port)


def onnx(path: Path, outputs: int) -> Invoke:
    import onnxruntime  # type: ignore[import-untyped]

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    # Fused integer kernels round and saturate differently from one processor to the next.
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])
    names = [port.name for port in session.get_inputs()]
    return lambda inputs, reset: list(session.run(None, dict(zip(names, inputs, strict=True))))


ADAPTERS = {"litert": litert, "tflite-micro": tflite_micro, "onert": onert, "onnx": onnx}
