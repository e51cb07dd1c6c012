"""The kinds of limit that TFLite Micro and onert-micro share. Each states its own values."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from blobtool.check.calls import BROADCASTING, COMPARISONS, CONVOLUTIONS, REDUCTIONS, Call, Fault
from blobtool.check.shapes import FIX_SHAPES, stored_shapes
from blobtool.model import Tensor

REPLACE = "Change that layer, and convert the model again"
REQUANTIZE = "Quantize the model again with TensorFlow's converter, or keep that layer in float32"
UNLIKE_GRIDS = "its inputs and output differ in scale or zero point"
CHANGE_TYPE = {"CAST", "QUANTIZE", "DEQUANTIZE"}

_INDEX_INPUTS = {
    **dict.fromkeys((*REDUCTIONS, "ARG_MAX", "ARG_MIN", "CUMSUM", "EXPAND_DIMS"), ((1, "axis"),)),
    **dict.fromkeys(("GATHER", "GATHER_ND"), ((1, "indices"),)),
    **dict.fromkeys(("PAD", "PADV2", "MIRROR_PAD"), ((1, "paddings"),)),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), ((1, "size"),)),
    "BATCH_TO_SPACE_ND": ((1, "block shape"), (2, "crops")),
    "BROADCAST_TO": ((1, "shape"),),
    "DYNAMIC_UPDATE_SLICE": ((2, "indices"),),
    "EMBEDDING_LOOKUP": ((0, "indices"),),
    "FILL": ((0, "shape"),),
    "REVERSE_V2": ((1, "axis"),),
    "SLICE": ((1, "begin"), (2, "size")),
    "SPACE_TO_BATCH_ND": ((1, "block shape"), (2, "paddings")),
    "SPLIT": ((0, "axis"),),
    "SPLIT_V": ((2, "axis"),),
    "STRIDED_SLICE": ((1, "begin"), (2, "end"), (3, "strides")),
    "TRANSPOSE": ((1, "permutation"),),
}
_OTHER_DATA_INPUT = {"DYNAMIC_UPDATE_SLICE": 1, "PADV2": 2, "SELECT_V2": 2}
_COPYING_NAMES = """
    BATCH_TO_SPACE_ND BROADCAST_TO DEPTH_TO_SPACE DYNAMIC_UPDATE_SLICE EMBEDDING_LOOKUP EXPAND_DIMS
    FILL GATHER GATHER_ND MAXIMUM MINIMUM MIRROR_PAD PACK PAD PADV2 RESHAPE RESIZE_BILINEAR
    RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SELECT_V2 SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT
    SPLIT_V SQUEEZE STRIDED_SLICE TRANSPOSE UNPACK
"""
_COPYING = frozenset(_COPYING_NAMES.split())


def data_inputs(call: Call) -> list[Tensor]:
    if call.name in BROADCASTING or call.name in ("ADD_N", "CONCATENATION", "PACK"):
        return list(call.inputs.values())
    other = call.inputs.get(_OTHER_DATA_INPUT.get(call.name, -1))
    return [call.source, other] if other else [call.source]


def has_unlike_grids(call: Call) -> bool:
    if call.source.dtype not in ("int8", "int16"):
        return False
    return not all(call.grid(call.output).matches(call.grid(t)) for t in data_inputs(call))


@dataclass(frozen=True)
class KernelLimits:
    runtime: str
    """Its name in messages."""
    index_types: Mapping[str, Collection[str]]
    """For the operators that take others than int32."""
    constant_inputs: Mapping[str, Collection[int]]
    widening: Collection[tuple[str, str, str]]
    """Each operator, input type and output type that go together although the types differ."""
    int16_biases: Mapping[str, tuple[str, ...]]
    ranks: Mapping[str, range]
    most_concatenated: int

    def faults(self, call: Call) -> Iterator[Fault]:
        yield from self._index_types(call)
        yield from self._data_types(call)
        yield from self._bias_type(call)
        yield from self._constants(call)
        yield from self._rank(call)
        yield from map(self.unsupported, self._features(call))
        yield from stored_shapes(call)
        if call.name in _COPYING and has_unlike_grids(call):
            # LiteRT does the same, so this may be what the model was tested with.
            cause = f"{UNLIKE_GRIDS}, and it only copies values"
            yield Fault("quantization", cause, REQUANTIZE, "warning")

    def unsupported(self, feature: str) -> Fault:
        return Fault("option", f"it has {feature}, which {self.runtime} does not support", REPLACE)

    def _index_types(self, call: Call) -> Iterator[Fault]:
        taken = ("int32", *self.index_types.get(call.name, ()))
        for position, role in _INDEX_INPUTS.get(call.name, ()):
            if (tensor := call.inputs.get(position)) and tensor.dtype not in taken:
                cause = f"it has {tensor.dtype} {role}, which {self.runtime} does not take"
                yield Fault("type", cause, f"Convert the model again with int32 {role}")

    def _data_types(self, call: Call) -> Iterator[Fault]:
        name, source, made = call.name, call.source.dtype, call.output.dtype
        if len(types := sorted({tensor.dtype for tensor in data_inputs(call)})) > 1:
            yield Fault("type", f"its inputs mix {' and '.join(types)}", "Cast them to one type")
        wanted = source
        if name in ("ARG_MAX", "ARG_MIN", "SHAPE"):
            wanted = "int32"
        elif name in COMPARISONS:
            wanted = "bool"
        if made != wanted and name not in CHANGE_TYPE and (name, source, made) not in self.widening:
            cause = f"its output is {made}, and {self.runtime} makes only {wanted}"
            advice = f"Convert the model again with {wanted} as that output's type"
            yield Fault("type", cause, advice)

    def _bias_type(self, call: Call) -> Iterator[Fault]:
        bias = call.inputs.get(3 if call.name == "TRANSPOSE_CONV" else 2)
        if bias and call.name in (*CONVOLUTIONS, "FULLY_CONNECTED"):
            by_input = {"int8": ("int32",), "int16": self.int16_biases.get(call.name, ("int64",))}
            if bias.dtype not in (taken := by_input.get(call.source.dtype, (call.source.dtype,))):
                cause = f"its bias is {bias.dtype}, and {self.runtime} reads it as {taken[0]}"
                yield Fault("type", cause, f"Convert the model again with {taken[0]} biases")

    def _constants(self, call: Call) -> Iterator[Fault]:
        for position in self.constant_inputs.get(call.name, ()):
            if (tensor := call.inputs.get(position)) and call.is_computed(tensor):
                cause = f"its input {position} is computed, and {self.runtime} needs a constant"
                yield Fault("dynamic-shape", cause, FIX_SHAPES)

    def _rank(self, call: Call) -> Iterator[Fault]:
        rank = len((call.output if call.name == "BROADCAST_TO" else call.source).shape)
        if (taken := self.ranks.get(call.name)) and rank not in taken:
            limit = f"at least {taken[0]}" if rank < taken[0] else f"at most {taken[-1]}"
            cause = f"it has {rank} dimensions, and {self.runtime} takes {limit}"
            yield Fault("option", cause, "Reshape the tensor around it")

    def _features(self, call: Call) -> Iterator[str]:
        if call.name == "CONCATENATION":
            if call.option(1, "b"):
                yield "a fused activation"
            if len(call.inputs) > self.most_concatenated:
                yield f"more than {self.most_concatenated} inputs"
        elif call.name == "TRANSPOSE" and min(call.indices(1) or [0]) < 0:
            yield "a negative axis"
        elif call.name == "STRIDED_SLICE":
            if call.option(2):
                yield "an ellipsis"
            if call.option(5, "?") and any(call.indices(1) or ()):
                yield "ends that count from the beginnings"
