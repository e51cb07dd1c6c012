"""Models in the formats that keep their bytes in place: from the corpus, and built here."""

import struct

import numpy as np

from tests.model.tables import build, ints
from tests.support import corpus, need_module

TENSOR, INT, KERNEL_CALL, DELEGATE_CALL = map(np.uint8, (5, 2, 1, 2))


def pair(name):
    """The paths of an old and a new model."""
    return [next(corpus(f"formats/{name}").glob(f"{side}.*")) for side in ("old", "new")]


def new_model(name):
    return pair(name)[1].read_bytes()


def onnx_model(nodes, constants, inputs=(("x", [1, 8]),), outputs=(("y", [1, 4]),)):
    """`nodes` are the arguments of `make_node`, with a dict of attributes last if they have any."""
    need_module("onnx")
    from onnx import helper, numpy_helper

    def ports(group):
        return [helper.make_tensor_value_info(name, 1, shape) for name, shape in group]

    made = [helper.make_node(*node[:3], **(node[3] if node[3:] else {})) for node in nodes]
    stored = [
        numpy_helper.from_array(value, name) if isinstance(value, np.ndarray) else value
        for name, value in constants.items()
    ]
    graph = helper.make_graph(made, "g", ports(inputs), ports(outputs), stored)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])


def onnx_layer(classes=4):
    weights = np.arange(8 * classes, dtype=np.float32).reshape(8, classes)
    nodes = [("MatMul", ["x", "w"], ["y"])]
    return onnx_model(nodes, {"w": weights}, outputs=[("y", [1, classes])])


def pte_tensor(shape, buffer=0, dtype=6, order=None):
    order = bytes(range(len(shape)) if order is None else order)
    return {0: TENSOR, 1: {0: np.int8(dtype), 2: ints(*shape), 3: order, 5: buffer}}


def pte_method(name, values, instructions, delegates=()):
    """Its input is the first value, and its output the last."""
    kernels = [{0: "aten::add", 1: "out"}]
    ports = {3: ints(0), 4: ints(len(values) - 1)}
    return {0: name, 2: values, **ports, 5: [{2: instructions}], 6: kernels, 7: list(delegates)}


def kernel_call(*arguments):
    return {0: KERNEL_CALL, 1: {0: 0, 1: ints(*arguments)}}


def pte(methods, buffers=(), payloads=()):
    """A program that has its data inside the flatbuffer."""
    inline = {2: [{}, *({0: data} for data in buffers)], 3: [{0: data} for data in payloads]}
    return build({0: 0, 1: methods, **inline}, b"ET12")


def delegated(backend, payload):
    call = {0: DELEGATE_CALL, 1: {0: 0, 1: ints(0, 1)}}
    delegate = {0: backend, 1: {0: np.int8(0), 1: 0}}
    method = pte_method("forward", [pte_tensor([1, 8]), pte_tensor([1, 4])], [call], [delegate])
    return pte([method], payloads=[payload])


def vela_stream(**blocks):
    return b"".join(
        struct.pack("<16sI12x", name.encode(), len(data)) + data + bytes(-len(data) % 16)
        for name, data in {"vela_bin_stream": b"", **blocks, "vela_end_stream": b""}.items()
    )
