"""What must be known of a model before a runtime sees it."""

from dataclasses import dataclass

from blobtool.errors import BlobtoolError
from blobtool.model import Tensor, model_format, read_model
from blobtool.runtimes.ports import Port


@dataclass(frozen=True)
class Signature:
    format: str
    inputs: list[Port]
    outputs: list[Port]
    has_outside_buffers: bool


def signature_of(data: bytes) -> Signature:
    if model_format(data) is None:
        raise BlobtoolError("this is not a .tflite or .circle model. Give a model or a whole blob.")
    model = read_model(data)

    def port(tensor: Tensor) -> Port:
        grid = tensor.quantization
        if grid is None or not grid.scale.size:
            return Port(tensor.shape, tensor.dtype)
        return Port(tensor.shape, tensor.dtype, grid.scales(data)[0], grid.zero_points(data)[0])

    outside = any(buffer.is_outside for buffer in model.buffers)
    inputs, outputs = list(map(port, model.inputs)), list(map(port, model.outputs))
    return Signature(model.format, inputs, outputs, outside)
