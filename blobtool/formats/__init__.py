"""The model formats that blobtool reads, behind one interface.

Each folder here offers a `Format`, which recognizes a file and reads it into a `Graph`: its
tensors with their scales, its inputs and outputs, and its operators. Patches, manifests, releases
and the comparison of two versions work from that graph. To add a format, add a folder and list
its `Format` below.
"""

from blobtool.formats.executorch import EXECUTORCH, EXECUTORCH_DATA
from blobtool.formats.graph import ETHOS_U_OPERATORS, Format, Graph, Node
from blobtool.formats.onnx import ONNX
from blobtool.formats.tflite import CIRCLE, TFLITE
from blobtool.model.flatbuffer import Bytes

__all__ = ["ETHOS_U_OPERATORS", "REARRANGED", "Format", "Graph", "Node", "format_of"]

FORMATS = (TFLITE, CIRCLE, EXECUTORCH, EXECUTORCH_DATA, ONNX)
REARRANGED = (TFLITE, CIRCLE)
"""Packing gathers the weights of these. A file of any other format keeps its bytes in place."""


def format_of(data: Bytes) -> Format | None:
    return next((format for format in FORMATS if format.recognize(data)), None)
