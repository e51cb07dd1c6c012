"""What must be known of a model before a runtime sees it."""

from collections.abc import Iterable
from dataclasses import dataclass

from blobtool.errors import BlobtoolError
from blobtool.formats import format_of
from blobtool.formats.onnx import ONNX
from blobtool.model import Tensor, model_format, read_model
from blobtool.runtimes.ports import Port


@dataclass(frozen=True)
class Signature:
    format: str
    inputs: list[Port]
    outputs: list[Port]
    has_outside_buffers: bool


def signature_of(data: bytes) -> Signature:
    if model_format(data):
        model = read_model(data)
        outside = any(buffer.is_outside for buffer in model.buffers)
        return Signature(
            model.format, _ports(model.inputs, data), _ports(model.outputs, data), outside
        )
    if format_of(data) is not ONNX:
        raise BlobtoolError(
            "only a .tflite, .circle or .onnx model can be run. Give one, or its whole blob."
        )
    graph = ONNX.read(data)
    return Signature(graph.format, _ports(graph.inputs, data), _ports(graph.outputs, data), False)


def _ports(tensors: Iterable[Tensor], data: bytes) -> list[Port]:
    def port(tensor: Tensor) -> Port:
        grid, shape = tensor.quantization, tuple(map(abs, tensor.shape))  # An open size is 1.
        if grid is None or not grid.scale.size:
            return Port(shape, tensor.dtype)
        return Port(shape, tensor.dtype, grid.scales(data)[0], grid.zero_points(data)[0])

    return list(map(port, tensors))
