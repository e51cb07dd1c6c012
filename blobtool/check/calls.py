"""One use of a kernel, as the rules about runtimes see it, and what a rule can find."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from blobtool.check.findings import Severity
from blobtool.check.kernels import data_position
from blobtool.model import Model, Operator, Table, Tensor
from blobtool.model.planner import operands

COMPARISONS = {"EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"}
BROADCASTING = COMPARISONS | {
    *("ADD", "SUB", "MUL", "DIV", "FLOOR_DIV", "FLOOR_MOD", "SQUARED_DIFFERENCE"),
    *("MAXIMUM", "MINIMUM", "LOGICAL_AND", "LOGICAL_OR"),
}
REDUCTIONS = {"MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "REDUCE_ALL", "REDUCE_ANY"}
CONVOLUTIONS = {"CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"}

_MOST_INDICES = 1024
_SHAPE_SIGNATURE = 7


class Fault(NamedTuple):
    """A finding, before the operators that share it are gathered."""

    code: str
    cause: str
    advice: str
    severity: Severity = "error"


class ScaleAndZero(NamedTuple):
    """A tensor's first scale and zero point. Both are 0 if it is not quantized."""

    scale: float
    zero_point: int

    def matches(self, other: "ScaleAndZero") -> bool:
        is_close = math.isclose(self.scale, other.scale, rel_tol=1e-3)
        return is_close and self.zero_point == other.zero_point


class Call:
    """An operator with its tensors. `inputs` goes by position, and lacks the omitted ones."""

    def __init__(
        self, model: Model, operator: Operator, source: Tensor, output: Tensor, tables: list[Table]
    ) -> None:
        self.model, self.operator, self.name = model, operator, operator.name
        self.inputs, self.source, self.output = operands(model, operator)[0], source, output
        self._tables = tables

    def option(self, slot: int, kind: str = "i") -> int:
        """A field of the operator's options, by its position in the schema."""
        options = self.operator.options
        return int(options.scalar(slot, kind)) if options else 0

    def indices(self, position: int) -> list[int] | None:
        """The values of an input that holds axes, sizes or padding. None if they are computed."""
        tensor = self.inputs.get(position)
        if tensor is None or tensor.dtype not in ("int32", "int64") or tensor.layout:
            return None
        if self.is_computed(tensor):
            return None
        count = min(tensor.dense_size // np.dtype(tensor.dtype).itemsize, _MOST_INDICES)
        return list(map(int, np.frombuffer(tensor.data.of(self.model.data), tensor.dtype, count)))

    def is_computed(self, tensor: Tensor) -> bool:
        return tensor.dense_size > 0 and not tensor.data.size

    def grid(self, tensor: Tensor) -> ScaleAndZero:
        quantization, data = tensor.quantization, self.model.data
        if quantization is None or not quantization.scale.size or "float" in tensor.dtype:
            return ScaleAndZero(0, 0)
        return ScaleAndZero(quantization.scales(data)[0], quantization.zero_points(data)[0])

    def has_zero_points(self, tensor: Tensor) -> bool:
        return bool(tensor.quantization and any(tensor.quantization.zero_points(self.model.data)))

    def has_unknown_size(self, tensor: Tensor) -> bool:
        return has_unknown_size(self._tables[tensor.index])


Rule = Callable[[Call], Iterator[Fault]]


def calls_of(model: Model) -> Iterator[Call]:
    """Every operator that has a data input and an output."""
    for graph, table in zip(model.subgraphs, Table.root(model.data).tables(2), strict=True):
        tables = table.tables(0)
        for operator in graph.operators:
            inputs, output = operands(model, operator)
            if output and (source := inputs.get(data_position(operator.name))):
                yield Call(model, operator, source, output, tables)


def has_unknown_size(tensor: Table) -> bool:
    """Whether the converter left a size open, other than the batch's, and stored 1 for it."""
    sizes = zip(tensor.numbers(_SHAPE_SIGNATURE)[1:], tensor.numbers(0)[1:], strict=False)
    return any(stated < 0 and stored <= 1 for stated, stored in sizes)


def elements(tensor: Tensor) -> int:
    return math.prod(map(abs, tensor.shape))
