"""Builds models that no converter writes. A table is a dict from slot to value."""

import flatbuffers
import numpy as np

from tests.support import ROOT

FLOAT32, INT32, INT8, INT4 = 0, 2, 9, 17
CONV_2D, DEPTHWISE_CONV_2D, FULLY_CONNECTED, RESHAPE = 3, 4, 9, 22
_SCALARS = {"int8": "Int8", "uint8": "Uint8", "int32": "Int32", "uint64": "Uint64"}


def example(name="digits-v1.tflite"):
    return (ROOT / "examples" / name).read_bytes()


def build(root, identifier=b"TFL3"):
    """Lower slots lie later in the file. An object that is used twice is written once."""
    builder, written = flatbuffers.Builder(0), {}
    builder.ForceDefaults(True)

    def write(value):
        if id(value) not in written:
            written[id(value)] = create(value)
        return written[id(value)]

    def create(value):
        if isinstance(value, str):
            return builder.CreateString(value)
        if isinstance(value, np.ndarray):
            return builder.CreateNumpyVector(value)
        if isinstance(value, bytes):
            return builder.CreateByteVector(value)
        if isinstance(value, list):
            elements = [write(element) for element in value]
            builder.StartVector(4, len(elements), 4)
            for element in reversed(elements):
                builder.PrependUOffsetTRelative(element)
            return builder.EndVector()
        children = {s: write(v) for s, v in value.items() if not isinstance(v, int | np.integer)}
        builder.StartObject(max(value, default=-1) + 1)
        for slot, field in value.items():
            if slot in children:
                builder.PrependUOffsetTRelativeSlot(slot, children[slot], 0)
            else:
                kind = "Int32" if isinstance(field, int) else _SCALARS[field.dtype.name]
                getattr(builder, f"Prepend{kind}Slot")(slot, int(field), 0)
        return builder.EndObject()

    builder.Finish(write(root), identifier)
    return bytes(builder.Output())


def ints(*values):
    return np.array(values, np.int32)


def tensor(name, shape, buffer=0, dtype=FLOAT32, **more):
    return {0: ints(*shape), 1: np.int8(dtype), 2: buffer, 3: name} | {
        int(slot[1:]): value for slot, value in more.items()
    }


def one_layer(shape=(4, 8), code=FULLY_CONNECTED, source=(1, 8), dtype=FLOAT32, data=None):
    """The root table of a model with one operator, whose weights count up from 1."""
    data = np.arange(1, np.prod(shape) + 1, dtype=np.float32).tobytes() if data is None else data
    tensors = [tensor("x", source), tensor("w", shape, 1, dtype), tensor("y", (1, shape[0]))]
    operator = {0: 0, 1: ints(0, 1, -1), 2: ints(2)}
    return {
        0: 3,
        1: [{0: np.int8(code), 3: code}],
        2: [{0: tensors, 1: ints(0), 2: ints(2), 3: [operator]}],
        4: [{}, {0: data}],
    }


def tensors_of(root):
    return root[2][0][0]


def operators_of(root):
    return root[2][0][3]


def training_settings(*operators):
    return build({10: ints(*operators)}, b"CTR0")
