"""What a model asks of a device: working memory, and perhaps an accelerator."""

from itertools import accumulate

from blobtool.model.arena import least_arena
from blobtool.model.parts import Model, Subgraph

# A runtime may write the output of these over their input.
_IN_PLACE_NAMES = """
    RESHAPE SQUEEZE EXPAND_DIMS ADD SUB MUL DIV ABS NEG RELU RELU6 LEAKY_RELU ELU LOGISTIC TANH
    SOFTMAX EXP LOG SQRT RSQRT SQUARE SIN COS ROUND FLOOR CEIL
"""
_IN_PLACE = frozenset(_IN_PLACE_NAMES.split())

_ETHOS_PRODUCTS = {0: "ethos-u55", 1: "ethos-u65", 2: "ethos-u85"}


def arena_lower_bound(model: Model) -> int:
    """The arena that a release asks for. A real one needs more, for the runtime's own records.

    A .tflite is planned as TFLite Micro does. Circle's runtimes can work in place.
    """
    if model.format == "tflite":
        return least_arena(model, stock_build=False)
    return live_activations(model)


def live_activations(model: Model) -> int:
    """The most bytes of activations that are alive at once, in a runtime that works in place."""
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
            return ethos_configuration(stream)
    return None


def ethos_configuration(stream: memoryview) -> str:
    """Vela wraps a command stream in one of two ways, and both begin with the NPU's settings."""
    head = bytes(stream[:44])
    if head[:5] == b"COP1\x01":
        position = 8
    elif head[:4] == b"COP2" and head[28:32] == b"VEUM":
        position = 40
    else:
        return "ethos-u"
    settings = int.from_bytes(head[position : position + 4], "little")
    product = _ETHOS_PRODUCTS.get(settings >> 28)
    return f"{product}-{1 << (settings & 15)}" if product and settings else "ethos-u"
