"""ONNX models: float ones, and quantized ones in the QDQ and QOperator styles."""

import re

from blobtool.formats.graph import Format
from blobtool.formats.onnx.protobuf import BYTES, wide_varint
from blobtool.formats.onnx.reader import read_onnx
from blobtool.model.flatbuffer import Bytes

# ONNX has no magic number. Writers give a model's fields in order: the IR version, then any of the
# producer's name and version, the domain and the model's version, then a text or the graph.
_START = re.compile(
    rb"\x08[\x03-\x1f]"
    rb"(?:\x12[\x00-\x7f][\x20-\x7e]{3}"
    rb"|(?:[\x12\x1a\x22][\x00-\x7f][\x20-\x7e]{0,127}?){0,3}(?:\x28[\x80-\xff]{0,9}[\x00-\x7f])?"
    rb"(?:\x32[\x00-\x7f][\x20-\x7e]{0,127}?)?\x3a[\x80-\xff]{0,4}[\x00-\x7f][\x0a\x12])"
)
_TRAILER_FIELD = 0x0B10B000
"""A field number that ONNX will never use. Protobuf readers skip the fields they do not know."""


def _recognize(data: Bytes) -> bool:
    return _START.match(bytes(data[:600])) is not None


def _skip_marker(size: int) -> bytes:
    return wide_varint(_TRAILER_FIELD << 3 | BYTES) + wide_varint(size)


ONNX = Format("onnx", "an ONNX model", _recognize, read_onnx, _skip_marker)
