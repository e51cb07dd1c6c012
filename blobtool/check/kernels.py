"""Which types a kernel takes, and which types an operator asks of it."""

import re
from dataclasses import dataclass

from blobtool.model import Operator, Subgraph, Tensor

_DATA_INPUT = {
    "EMBEDDING_LOOKUP": 1,
    "FILL": 1,
    "ONE_HOT": 2,
    "SELECT": 1,
    "SELECT_V2": 1,
    "SPLIT": 1,
    "TRANSPOSE_CONV": 2,
}
"""Operators whose first input is an index, a shape or a condition."""
_WEIGHTS_INPUT = {
    "BATCH_MATMUL": 1,
    "CONV_2D": 1,
    "DEPTHWISE_CONV_2D": 1,
    "FULLY_CONNECTED": 1,
    "GRU": 1,
    "SVDF": 1,
    "TRANSPOSE_CONV": 1,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": 2,
}
_CONVERSIONS = {"CAST", "DEQUANTIZE", "QUANTIZE"}
_TYPE = r"(any|bool|string|u?int(?:2|4|8|16|32|64)|b?float(?:16|32|64)|complex(?:64|128))"
_SIGNATURE = re.compile(
    rf"{_TYPE}(?: ?x ?{_TYPE})?(?: ?-> ?{_TYPE})?(?: (per-tensor|per-channel))?"
)


@dataclass(frozen=True)
class KernelTypes:
    """Written as `int8`, `float32 x int8` (weights), `int8 -> uint8` or `int8 per-tensor`."""

    input: str
    weights: str | None = None
    """Like `output`, None where it is the input's type."""
    output: str | None = None
    scales: str | None = None
    """Of the weights. A kernel that does not say takes both kinds."""

    @classmethod
    def parse(cls, text: str) -> "KernelTypes":
        found = _SIGNATURE.fullmatch(" ".join(text.lower().split()))
        if found is None:
            raise ValueError(
                f'\'{text}\' is not a kernel\'s types. Write them like "int8", "float32 x int8", '
                '"uint8 -> int8", "int8 per-tensor" or "any".'
            )
        weights, output = (None if kind == found[1] else kind for kind in found.group(2, 3))
        return cls(found[1], weights, output, found[4])

    def takes_types_of(self, wanted: "KernelTypes") -> bool:
        types = (self.input, self.weights, self.output)
        return self.input == "any" or types == (wanted.input, wanted.weights, wanted.output)

    def takes(self, wanted: "KernelTypes") -> bool:
        return self.takes_types_of(wanted) and self.scales in (None, wanted.scales or "per-tensor")

    def __str__(self) -> str:
        weights = f" x {self.weights}" if self.weights else ""
        output = f" -> {self.output}" if self.output else ""
        return f"{self.input}{weights}{output} {self.scales or ''}".rstrip()


ANY = (KernelTypes("any"),)


def data_position(operator: str) -> int:
    return _DATA_INPUT.get(operator, 0)


def signature_of(operator: Operator, graph: Subgraph) -> KernelTypes:
    def tensor(indices: tuple[int, ...], position: int | None) -> Tensor | None:
        if position is None or position >= len(indices) or indices[position] < 0:
            return None
        return graph.tensors[indices[position]]

    name = operator.name
    source = tensor(operator.inputs, data_position(name))
    if source is None:
        return KernelTypes("no input")
    weights = tensor(operator.inputs, _WEIGHTS_INPUT.get(name))
    result = tensor(operator.outputs, 0 if name in _CONVERSIONS else None)
    others = [t.dtype if t and t.dtype != source.dtype else None for t in (weights, result)]
    return KernelTypes(source.dtype, others[0], others[1], _scales_of(weights))


def _scales_of(weights: Tensor | None) -> str | None:
    if weights is None or weights.quantization is None or "float" in weights.dtype:
        return None
    return "per-channel" if weights.quantization.scale.size > 4 else "per-tensor"
