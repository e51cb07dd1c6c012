"""ONNX's two descriptions of a tensor: `TensorProto` has data, and `ValueInfoProto` has none."""

import struct
from itertools import islice

from blobtool.formats.onnx.protobuf import Message
from blobtool.model.flatbuffer import ABSENT, DamagedModel, Span
from blobtool.model.names import foreign_dtype
from blobtool.model.parts import Place, Tensor
from blobtool.model.reader import MAX_RANK, require_within

_TYPES = {
    0: "variant", 1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32",
    7: "int64", 8: "string", 9: "bool", 10: "float16", 11: "float64", 12: "uint32", 13: "uint64",
    14: "complex64", 15: "complex128", 16: "bfloat16", 17: "float8_e4m3fn", 19: "float8_e5m2",
    21: "uint4", 22: "int4", 26: "int2",
}  # fmt: skip
_ZERO_POINT_FORMATS = {"int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i"}

# TensorProto
_DIMS, _DATA_TYPE, _NAME, _DATA_LOCATION = 1, 2, 8, 14
_PLAIN_DATA = (9, 4, 10)
"""raw_data, float_data and double_data, which all hold little-endian elements."""
_VARINT_DATA = (5, 7, 11)
"""int32_data, int64_data and uint64_data."""
# ValueInfoProto, and what is nested in it
_VALUE_NAME, _TYPE, _TENSOR_TYPE, _ELEMENT_TYPE, _SHAPE, _DIM, _DIM_VALUE = 1, 2, 1, 1, 2, 1, 1


def is_external(proto: Message) -> bool:
    return proto.number(_DATA_LOCATION) == 1


def constant_name(proto: Message) -> str:
    return proto.text(_NAME)


def constant(proto: Message, place: Place, name: str) -> Tensor:
    shape = tuple(islice(proto.numbers(_DIMS), MAX_RANK + 1))
    require_within(len(shape), MAX_RANK, "dimensions in one tensor")
    data, layout = _data(proto)
    tensor = Tensor(*place, name, _dtype(proto.number(_DATA_TYPE)), shape, data, None, layout)
    if not layout and not is_external(proto) and data.size < tensor.dense_size:
        raise DamagedModel(
            f"the tensor {name} needs {tensor.dense_size:,} bytes for its shape and type, "
            f"but has {data.size:,}"
        )
    return tensor


def _data(proto: Message) -> tuple[Span, str]:
    """Where the elements are, and "compressed" unless they lie there as a plain array."""
    for field in (*_PLAIN_DATA, *_VARINT_DATA):
        if proto.has(field):
            spans = proto.spans(field)
            if len(spans) != 1:  # Each element is a field of its own.
                return ABSENT, "compressed"
            return spans[0], "" if field in _PLAIN_DATA else "compressed"
    return ABSENT, ""


def zero_points(proto: Message, tensor: Tensor) -> tuple[int, ...]:
    """The integers in a constant. Those of under 8 bits are taken as zero."""
    if tensor.dtype not in _ZERO_POINT_FORMATS:
        return ()
    if tensor.layout:
        return tuple(proto.numbers(_VARINT_DATA[0]))
    letter = _ZERO_POINT_FORMATS[tensor.dtype]
    count = tensor.data.size // struct.calcsize(letter)
    return struct.unpack_from(f"<{count}{letter}", proto.data, tensor.data.offset)


def value_name(info: Message) -> str:
    return info.text(_VALUE_NAME)


def activation(info: Message, place: Place) -> Tensor:
    """A sequence or a map has the type "variant"."""
    tensor_type = info.message(_TYPE).message(_TENSOR_TYPE)
    dims = islice(tensor_type.message(_SHAPE).messages(_DIM), MAX_RANK + 1)
    shape = tuple(dim.number(_DIM_VALUE, -1) for dim in dims)
    require_within(len(shape), MAX_RANK, "dimensions in one tensor")
    dtype = _dtype(tensor_type.number(_ELEMENT_TYPE))
    return Tensor(*place, value_name(info), dtype, shape, ABSENT, None)


def _dtype(code: int) -> str:
    return _TYPES.get(code) or foreign_dtype(code)
