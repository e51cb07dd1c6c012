"""Writes small .tflite and .circle models from numpy arrays, with no training framework.

    graph = Graph()
    x = graph.input("x", (1, 4))
    weights = graph.constant("weights", np.ones((2, 4), np.float32))
    y = graph.tensor("y", (1, 2))
    graph.operator("FULLY_CONNECTED", [x, weights, -1], [y], options("FullyConnected"))
    data = serialize(graph, [y], "circle")

The examples, tests and benchmarks use it. The two formats share one schema for all that it writes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import flatbuffers
import numpy as np
from circle_schema import circle

Layer = tuple[np.ndarray, np.ndarray]
"""A fully-connected layer: weights as [outputs, inputs], and one bias per output."""

Grid = tuple[Any, Any]
"""Quantization: a scale and a zero point, or one of each per channel."""

_IDENTIFIERS = {"tflite": b"TFL3", "circle": b"CIR0"}
_RELU = circle.ActivationFunctionType.ActivationFunctionType.RELU


def options(kind: str, **fields: Any) -> Any:
    """An operator's options by their schema names, such as `options("Softmax", beta=1.0)`."""
    table = getattr(getattr(circle, f"{kind}Options"), f"{kind}OptionsT")()
    for name, value in fields.items():
        getattr(table, name)  # A misspelt field would otherwise be dropped silently.
        setattr(table, name, value)
    return table


class _AlignedBuffer(circle.Buffer.BufferT):
    """The schema asks for data on 16 bytes, and the generated code gives 4."""

    def Pack(self, builder: flatbuffers.Builder) -> int:
        if self.data is not None:
            builder.Prep(16, len(self.data))
        return super().Pack(builder)


@dataclass
class Graph:
    """One subgraph. Methods that add a tensor return its index."""

    tensors: list[Any] = field(default_factory=list)
    operators: list[Any] = field(default_factory=list)
    codes: list[tuple[int, str | None, int]] = field(default_factory=list)
    buffers: list[Any] = field(default_factory=lambda: [_AlignedBuffer()])
    inputs: list[int] = field(default_factory=list)

    def tensor(
        self,
        name: str,
        shape: Sequence[int],
        dtype: str = "float32",
        grid: Grid | None = None,
        axis: int = 0,
    ) -> int:
        tensor = circle.Tensor.TensorT()
        tensor.name, tensor.shape = name, list(shape)
        tensor.type = getattr(circle.TensorType.TensorType, dtype.upper())
        if grid is not None:
            tensor.quantization = circle.QuantizationParameters.QuantizationParametersT()
            tensor.quantization.scale = np.array(grid[0], np.float32).reshape(-1)
            tensor.quantization.zeroPoint = np.array(grid[1], np.int64).reshape(-1)
            tensor.quantization.quantizedDimension = axis
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def input(
        self, name: str, shape: Sequence[int], dtype: str = "float32", grid: Grid | None = None
    ) -> int:
        self.inputs.append(self.tensor(name, shape, dtype, grid))
        return self.inputs[-1]

    def constant(
        self, name: str, values: np.ndarray, grid: Grid | None = None, axis: int = 0
    ) -> int:
        index = self.tensor(name, values.shape, values.dtype.name, grid, axis)
        self.tensors[index].buffer = len(self.buffers)
        self.buffers.append(_AlignedBuffer())
        self.buffers[-1].data = np.frombuffer(values.tobytes(), np.uint8)
        return index

    def operator(
        self,
        name: str,
        inputs: Sequence[int],
        outputs: Sequence[int],
        settings: Any = None,
        version: int = 1,
    ) -> None:
        """Append an operator. A name that the schema does not have makes a custom one."""
        builtins = circle.BuiltinOperator.BuiltinOperator
        custom = None if hasattr(builtins, name) else name
        code = (getattr(builtins, name, builtins.CUSTOM), custom, version)
        if code not in self.codes:
            self.codes.append(code)
        operator = circle.Operator.OperatorT()
        operator.opcodeIndex = self.codes.index(code)
        operator.inputs, operator.outputs = list(inputs), list(outputs)
        if settings is not None:
            tags = circle.BuiltinOptions.BuiltinOptions
            operator.builtinOptionsType = getattr(tags, type(settings).__name__.removesuffix("T"))
            operator.builtinOptions = settings
        self.operators.append(operator)


def serialize(graph: Graph, outputs: Sequence[int], format: str = "tflite") -> bytes:
    subgraph = circle.SubGraph.SubGraphT()
    subgraph.name, subgraph.tensors, subgraph.operators = "main", graph.tensors, graph.operators
    subgraph.inputs, subgraph.outputs = graph.inputs, list(outputs)
    model = circle.Model.ModelT()
    model.version = 3 if format == "tflite" else 0
    model.operatorCodes = [_operator_code(*code) for code in graph.codes]
    model.subgraphs, model.buffers = [subgraph], graph.buffers
    builder = flatbuffers.Builder(0)
    builder.Finish(model.Pack(builder), _IDENTIFIERS[format])
    return bytes(builder.Output())


def _operator_code(builtin: int, custom: str | None, version: int) -> Any:
    code = circle.OperatorCode.OperatorCodeT()
    # onert reads the old one-byte field and onert-micro the new one, so both are filled.
    code.deprecatedBuiltinCode, code.builtinCode = min(builtin, 127), builtin
    code.customCode, code.version = custom, version
    return code


def dense_model(layers: Sequence[Layer], format: str = "tflite") -> bytes:
    """A float classifier: fully-connected layers with ReLU between them, then softmax."""
    graph = Graph()
    x = graph.input("input", (1, layers[0][0].shape[1]))
    for number, (weights, bias) in enumerate(layers, 1):
        w = graph.constant(f"dense{number}/weights", weights.astype(np.float32))
        b = graph.constant(f"dense{number}/bias", bias.astype(np.float32))
        y = graph.tensor(f"dense{number}", (1, len(bias)))
        graph.operator("FULLY_CONNECTED", [x, w, b], [y], _dense_options(number < len(layers)))
        x = y
    y = graph.tensor("probabilities", graph.tensors[x].shape)
    graph.operator("SOFTMAX", [x], [y], options("Softmax", beta=1.0))
    return serialize(graph, [y], format)


def dense_model_int8(
    layers: Sequence[Layer], calibration: np.ndarray, format: str = "tflite"
) -> bytes:
    """`dense_model` in 8-bit integers throughout, with ranges measured on `calibration`."""
    grids = [_grid_of(values) for values in activations(layers, calibration)]
    graph = Graph()
    x = graph.input("input", (1, layers[0][0].shape[1]), "int8", grids[0])
    for number, (weights, bias) in enumerate(layers, 1):
        scale = np.float32(np.abs(weights).max() / 127)
        w = _on_grid(graph, f"dense{number}/weights", weights, scale, np.int8)
        b = _on_grid(graph, f"dense{number}/bias", bias, scale * grids[number - 1][0], np.int32)
        y = graph.tensor(f"dense{number}", (1, len(bias)), "int8", grids[number])
        graph.operator("FULLY_CONNECTED", [x, w, b], [y], _dense_options(number < len(layers)), 4)
        x = y
    y = graph.tensor("probabilities", graph.tensors[x].shape, "int8", (1 / 256, -128))
    graph.operator("SOFTMAX", [x], [y], options("Softmax", beta=1.0), 2)
    return serialize(graph, [y], format)


def activations(layers: Sequence[Layer], x: np.ndarray) -> list[np.ndarray]:
    """The input and each layer's output, for rows of samples. The last holds the logits."""
    values = [x]
    for number, (weights, bias) in enumerate(layers, 1):
        y = values[-1] @ weights.T + bias
        values.append(np.maximum(y, 0) if number < len(layers) else y)
    return values


def random_layers(*widths: int, seed: int = 0) -> list[Layer]:
    """Untrained layers, where only the size matters. The first width is the input's."""
    random = np.random.default_rng(seed)
    return [
        (
            random.standard_normal((outputs, inputs), np.float32) * np.float32(inputs**-0.5),
            random.standard_normal(outputs, np.float32) * np.float32(0.1),
        )
        for inputs, outputs in pairwise(widths)
    ]


def _dense_options(relu: bool) -> Any:
    return options("FullyConnected", fusedActivationFunction=_RELU if relu else 0)


def _grid_of(values: np.ndarray) -> Grid:
    low, high = min(values.min(), 0), max(values.max(), 1e-6)
    scale = np.float32((high - low) / 255)
    return scale, round(float(-128 - low / scale))


def _on_grid(graph: Graph, name: str, values: np.ndarray, scale: np.float32, dtype: type) -> int:
    return graph.constant(name, np.round(values / scale).astype(dtype), (scale, 0))
