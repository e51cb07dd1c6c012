"""ONNX models: float ones, and quantized ones in the QDQ and QOperator styles."""

import re

from blobtool.formats.graph import Format
from blobtool.formats.onnx.protobuf import BYTES, wide_varint
from blobtool.formats.onnx.reader import read_onnx
from blobtool.model.flatbuffer import Bytes

# ONNX has no magic number, but writers give a model's fields in the order of their numbers.
_START = re.compile(
    rb"""
    \x08 [\x03-\x1f]                                         # the IR version
    (?: [\x12\x1a\x22\x32] (?: \x00 | \x01[!-~] | \x02[!-~]{2} )  # texts too short to tell by
      | \x28 [\x80-\xff]{0,9} [\x00-\x7f]                    # the model's version
    ){0,5}
    (?: [\x12\x1a\x22\x32] [\x80-\xff]{0,4} [\x00-\x7f] [\x20-~]{3}  # a text, such as the producer
      | \x3a [\x80-\xff]{0,4} [\x00-\x7f] [\x0a\x12]         # the graph, with a node or its name
    )
    """,
    re.VERBOSE,
)
_TRAILER_FIELD = 0x0B10B000
"""A field number that ONNX will never use. Protobuf readers skip the fields they do not know."""


def _recognize(data: Bytes) -> bool:
    return _START.match(bytes(data[:64])) is not None


def _skip_marker(size: int) -> bytes:
    return wide_varint(_TRAILER_FIELD << 3 | BYTES) + wide_varint(size)


ONNX = Format("onnx", "an ONNX model", _recognize, read_onnx, _skip_marker)
