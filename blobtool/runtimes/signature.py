"""What must be known of a model before a runtime sees it."""

import struct
from dataclasses import dataclass
from typing import Any

from blobtool.errors import BlobtoolError
from blobtool.runtimes.ports import Port


@dataclass(frozen=True)
class Signature:
    format: str
    inputs: list[Port]
    outputs: list[Port]
    has_outside_buffers: bool


def signature_of(data: bytes) -> Signature:
    from circle_schema.v0_10 import circle

    format = {b"TFL3": "tflite", b"CIR0": "circle"}.get(bytes(data[4:8]))
    if format is None:
        raise BlobtoolError("this is not a .tflite or .circle model. Give a model or a whole blob.")
    types = {code: name.lower() for name, code in vars(circle.TensorType.TensorType).items()}

    def port(tensor: Any) -> Port:
        shape = tuple(tensor.Shape(i) for i in range(tensor.ShapeLength()))
        grid = tensor.Quantization()
        if grid is None or not grid.ScaleLength() or not grid.ZeroPointLength():
            return Port(shape, types[tensor.Type()])
        return Port(shape, types[tensor.Type()], grid.Scale(0), grid.ZeroPoint(0))

    try:
        model = circle.Model.Model.GetRootAs(data, 0)  # type: ignore[no-untyped-call]
        graph = model.Subgraphs(0)
        return Signature(
            format,
            [port(graph.Tensors(graph.Inputs(i))) for i in range(graph.InputsLength())],
            [port(graph.Tensors(graph.Outputs(i))) for i in range(graph.OutputsLength())],
            any(model.Buffers(i).Offset() > 1 for i in range(model.BuffersLength())),
        )
    except (struct.error, TypeError, KeyError, AttributeError) as error:
        raise BlobtoolError("the model is damaged. Export or copy it again.") from error
