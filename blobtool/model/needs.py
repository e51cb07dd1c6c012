"""What a model asks of a device: working memory, and perhaps an accelerator."""

import struct
from itertools import accumulate

from blobtool.model.parts import Model, Subgraph

# A runtime may write the output of these over their input.
_IN_PLACE_NAMES = """
    RESHAPE SQUEEZE EXPAND_DIMS ADD SUB MUL DIV ABS NEG RELU RELU6 LEAKY_RELU ELU LOGISTIC TANH
    SOFTMAX EXP LOG SQRT RSQRT SQUARE SIN COS ROUND FLOOR CEIL
"""
_IN_PLACE = frozenset(_IN_PLACE_NAMES.split())

_ETHOS_PRODUCTS = {0: "ethos-u55", 1: "ethos-u65", 2: "ethos-u85"}
_ETHOS_CONFIG_ACTION = 1


def arena_lower_bound(model: Model) -> int:
    """The most bytes of activations that are alive at once. A real arena needs more."""
    graph = model.subgraphs[0]
    if any(operator.name == "ethos-u" for operator in graph.operators):
        # Vela lays the other activations inside one scratch tensor.
        return max((t.dense_size for t in graph.tensors if not t.data.size), default=0)
    lifetimes = _lifetimes(graph)
    changes = [0] * (len(graph.operators) + 2)
    for index, (first, last) in lifetimes.items():
        changes[first] += graph.tensors[index].dense_size
        changes[last + 1] -= graph.tensors[index].dense_size
    alive = list(accumulate(changes))
    for step, operator in enumerate(graph.operators):
        if operator.name in _IN_PLACE:
            made = [i for i in operator.outputs if i in lifetimes]
            spent = [i for i in operator.inputs if i in lifetimes and lifetimes[i][1] == step]
            sizes = [
                max((graph.tensors[i].dense_size for i in s), default=0) for s in (made, spent)
            ]
            alive[step] -= min(sizes)
    return max(alive)


def _lifetimes(graph: Subgraph) -> dict[int, tuple[int, int]]:
    """The first and last step at which each activation is needed."""
    end = max(len(graph.operators) - 1, 0)
    born = dict.fromkeys(graph.inputs, 0)
    last = dict(born)
    for step, operator in enumerate(graph.operators):
        # A runtime may compute these once and keep them elsewhere, if their input is constant.
        if not any(i in born or graph.tensors[i].is_variable for i in operator.inputs if i >= 0):
            continue
        for index in operator.outputs:
            born.setdefault(index, step)
        last.update(dict.fromkeys(operator.inputs + operator.outputs, step))
    last.update(dict.fromkeys(graph.outputs, end))
    lifetimes = {
        index: (step, max(step, last[index])) for index, step in born.items() if index >= 0
    }
    return lifetimes | {tensor.index: (0, end) for tensor in graph.tensors if tensor.is_variable}


def accelerator(model: Model) -> str | None:
    """The configuration that Vela compiled for, such as "ethos-u55-128". None without Vela."""
    for operator in model.operators():
        if operator.name == "ethos-u" and operator.inputs and operator.inputs[0] >= 0:
            stream = model.tensor(operator.subgraph, operator.inputs[0]).data.of(model.data)
            return _ethos_configuration(stream)
    return None


def _ethos_configuration(stream: memoryview) -> str:
    if len(stream) >= 12:
        magic, action, config = struct.unpack_from("<4sB3xI", stream)
        product = _ETHOS_PRODUCTS.get(config >> 28)
        if magic == b"COP1" and action == _ETHOS_CONFIG_ACTION and product:
            return f"{product}-{1 << (config & 15)}"
    return "ethos-u"
