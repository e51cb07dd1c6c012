"""A .tflite as a circle. The formats agree byte for byte, but for a few recent additions."""

from blobtool.errors import BlobtoolError
from blobtool.model import Model, Table

_LAST_SHARED_TYPE = 18
_LAST_SHARED_DETAILS = 1


def as_circle(model: Model) -> bytes:
    if model.format == "circle":
        return model.data
    root, data = Table.root(model.data), bytearray(model.data)
    if root.count(8) or root.count(9):
        raise _no_circle("external buffers")
    for graph in root.tables(2):
        # tflite's index of debug metadata is where circle has its data format.
        if position := graph.field(5):
            data[position : position + 4] = bytes(4)
        for tensor in graph.tables(0):
            grid = tensor.table(4)
            if tensor.scalar(10, "I"):
                raise _no_circle("external buffers")
            if tensor.scalar(1, "b") > _LAST_SHARED_TYPE:
                raise _no_circle("a tensor type")
            if grid and grid.scalar(4, "B") > _LAST_SHARED_DETAILS:
                raise _no_circle("a kind of quantization")
    data[4:8] = b"CIR0"
    return bytes(data)


def _no_circle(what: str) -> BlobtoolError:
    return BlobtoolError(
        f"this .tflite uses {what} that circle stores in another way. Give the float model, "
        "with its weights inside."
    )
