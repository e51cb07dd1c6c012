"""Reads an ONNX model into a Graph.

ONNX connects operators by the names of tensors, and a tensor does not know its own scales: they
are other constants, which an operator takes as further inputs. So this first collects the tensors
and operators of the main graph and of the graphs nested in it, then attaches each scale to the
tensor that it describes, and only then makes the nodes.
"""

from collections import ChainMap
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from blobtool.formats.graph import Graph, Node, in_order_of_use
from blobtool.formats.onnx import tensors
from blobtool.formats.onnx.protobuf import Message
from blobtool.model.flatbuffer import ABSENT, Bytes, DamagedModel, Span
from blobtool.model.parts import Place, Quantization, Tensor
from blobtool.model.reader import MAX_TENSORS, require_within

_MODEL_GRAPH, _MODEL_OPSETS, _OPSET_DOMAIN, _OPSET_VERSION = 7, 8, 1, 2
_NODES, _INITIALIZERS, _INPUTS, _OUTPUTS, _VALUE_INFOS, _SPARSE_INITIALIZERS = 1, 5, 11, 12, 13, 15
_NODE_INPUTS, _NODE_OUTPUTS, _OP_TYPE, _ATTRIBUTES, _DOMAIN = 1, 2, 4, 5, 7
_ATTRIBUTE_NAME, _ATTRIBUTE_INT, _ATTRIBUTE_TENSOR, _ATTRIBUTE_GRAPH = 1, 3, 5, 6
_SPARSE_VALUES = 1
_MAX_NESTING = 32

_CONVERTERS = ("DequantizeLinear", "QuantizeLinear", "Cast", "Transpose", "Identity")


class _ScaleInputs(NamedTuple):
    """Which inputs of an operator are scales. The zero point is always the next input."""

    of_inputs: tuple[int, ...]
    """Each describes the input before it."""
    of_output: int | None


_BINARY, _UNARY = _ScaleInputs((1, 4), 6), _ScaleInputs((1,), 3)
_SCALE_INPUTS = {
    "DequantizeLinear": _ScaleInputs((1,), None),
    "QuantizeLinear": _ScaleInputs((), 1),
    "QGemm": _ScaleInputs((1, 4), 7),
    **{f"QLinear{name}": _BINARY for name in ("Conv", "MatMul", "Add", "Mul")},
    **{f"QLinear{name}": _UNARY for name in ("AveragePool", "GlobalAveragePool", "LeakyRelu")},
    **{f"QLinear{name}": _UNARY for name in ("Sigmoid", "Softmax")},
}


class _Operator(NamedTuple):
    place: Place
    type: str
    domain: str
    inputs: list[Place | None]
    """None is an omitted input."""
    outputs: list[Place | None]
    integers: dict[str, int]
    """Its attributes."""


def read_onnx(data: Bytes) -> Graph:
    model = Message(data, Span(0, len(data)))
    opsets = {_domain(o.text(_OPSET_DOMAIN)): o for o in model.messages(_MODEL_OPSETS)}
    if not model.has(_MODEL_GRAPH) or not opsets:
        raise DamagedModel("it lacks its graph or its list of operator sets")
    versions = {domain: opset.number(_OPSET_VERSION) for domain, opset in opsets.items()}
    found = _GraphCollector()
    inputs, outputs = found.add_graph(model.message(_MODEL_GRAPH), ChainMap())
    scales = found.attach_scales()

    def resolved(places: list[Place | None]) -> tuple[Tensor, ...]:
        return tuple(found.tensors[place] for place in places if place and place not in scales)

    nodes = tuple(
        Node(
            *op.place,
            f"{op.domain}.{op.type}" if op.domain else op.type,
            resolved(op.inputs),
            resolved(op.outputs),
            versions.get(op.domain, 1),
            is_custom=bool(op.domain),
            only_converts=op.type in _CONVERTERS,
        )
        for op in sorted(found.operators, key=lambda op: op.place)
    )
    return Graph(
        "onnx",
        tuple(found.tensors[place] for place in inputs),
        tuple(found.tensors[place] for place in outputs),
        nodes,
        in_order_of_use((t for t in found.tensors.values() if t.place not in scales), nodes),
        tuple(found.tensors[place] for place in sorted(scales) if found.tensors[place].data.size),
        tuple(found.external),
    )


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


class _GraphCollector:
    def __init__(self) -> None:
        self.tensors: dict[Place, Tensor] = {}
        self.operators: list[_Operator] = []
        self.external: list[str] = []
        self._constants: dict[Place, Message] = {}
        self._graph_count = 0

    def add_graph(
        self, graph: Message, outer: ChainMap[str, Place]
    ) -> tuple[list[Place], list[Place]]:
        """Returns its inputs and outputs. `outer` has the names of the graphs around it."""
        number, names = self._graph_count, outer.new_child()
        self._graph_count += 1
        require_within(len(names.maps) - 2, _MAX_NESTING, "levels of nested graphs")
        require_within(len(self.operators) + len(graph.spans(_NODES)), MAX_TENSORS, "operators")
        sparse = (proto.message(_SPARSE_VALUES) for proto in graph.messages(_SPARSE_INITIALIZERS))
        for group in graph.messages(_INITIALIZERS), sparse:
            for proto in group:
                self._add_constant(proto, tensors.constant_name(proto), number, names)
        for field in _INPUTS, _OUTPUTS, _VALUE_INFOS:
            for info in graph.messages(field):
                if tensors.value_name(info) not in names:
                    self._add(tensors.activation(info, self._next_place(number)), names)
        for index, node in enumerate(graph.messages(_NODES)):
            self._add_node(node, (number, index), names)
        inputs, outputs = (
            [names[tensors.value_name(info)] for info in graph.messages(field)]
            for field in (_INPUTS, _OUTPUTS)
        )
        # Older exporters list the weights among the inputs too.
        return [place for place in inputs if place not in self._constants], outputs

    def _next_place(self, graph: int) -> Place:
        require_within(len(self.tensors) + 1, MAX_TENSORS, "tensors")
        return graph, len(self.tensors)

    def _add(self, tensor: Tensor, names: ChainMap[str, Place]) -> None:
        self.tensors[tensor.place], names[tensor.name] = tensor, tensor.place

    def _add_constant(
        self, proto: Message, name: str, graph: int, names: ChainMap[str, Place]
    ) -> None:
        place = self._next_place(graph)
        self._add(tensors.constant(proto, place, name), names)
        self._constants[place] = proto
        if tensors.is_external(proto):
            self.external.append(name)

    def _add_node(self, node: Message, place: Place, names: ChainMap[str, Place]) -> None:
        op_type, made = node.text(_OP_TYPE), node.texts(_NODE_OUTPUTS)
        attributes = {each.text(_ATTRIBUTE_NAME): each for each in node.messages(_ATTRIBUTES)}
        if op_type == "Constant" and "value" in attributes and made:
            proto = attributes["value"].message(_ATTRIBUTE_TENSOR)
            self._add_constant(proto, made[0], place[0], names)
            return
        for attribute in attributes.values():
            for nested in attribute.messages(_ATTRIBUTE_GRAPH):
                self.add_graph(nested, names)
        inputs, outputs = (
            [self._named(name, place[0], names) if name else None for name in group]
            for group in (node.texts(_NODE_INPUTS), made)
        )
        integers = {name: each.number(_ATTRIBUTE_INT) for name, each in attributes.items()}
        domain = _domain(node.text(_DOMAIN))
        self.operators.append(_Operator(place, op_type, domain, inputs, outputs, integers))

    def _named(self, name: str, graph: int, names: ChainMap[str, Place]) -> Place:
        """A model need not state the type or shape of an activation."""
        if name not in names:
            self._add(Tensor(*self._next_place(graph), name, "", (), ABSENT, None), names)
        return names[name]

    def attach_scales(self) -> set[Place]:
        """Returns the constants that turn out to be scales and zero points."""
        attached: set[Place] = set()
        zero_points: dict[Place | None, tuple[int, ...]] = {}
        for operator in self.operators:
            for place, scale, zero in _quantized_by(operator):
                tensor, scales = self.tensors[place], self.tensors[scale]
                if scales.dtype != "float32" or not scales.data.size or scales.data.size % 4:
                    continue
                if zero in self._constants and zero not in zero_points:
                    zero_points[zero] = tensors.zero_points(
                        self._constants[zero], self.tensors[zero]
                    )
                axis = _axis(operator) % max(len(tensor.shape), 1) if scales.data.size > 4 else 0
                stated = zero_points.get(zero, ())
                grid = Quantization(scales.data, ABSENT, ABSENT, ABSENT, axis, stated)
                self.tensors[place] = replace(tensor, quantization=grid)
                attached |= {scale, zero} if zero in self._constants else {scale}
        return attached


def _quantized_by(operator: _Operator) -> Iterator[tuple[Place, Place, Place | None]]:
    """Each tensor that the operator gives a scale for, with that scale and its zero point."""
    of_inputs, of_output = _SCALE_INPUTS.get(operator.type, _ScaleInputs((), None))
    inputs = dict(enumerate(operator.inputs))
    described = {position: inputs.get(position - 1) for position in of_inputs}
    if of_output and operator.outputs:
        described[of_output] = operator.outputs[0]
    for position, place in described.items():
        if place and (scale := inputs.get(position)):
            yield place, scale, inputs.get(position + 1)


def _axis(operator: _Operator) -> int:
    """The axis that the operator's per-channel scales run along."""
    if operator.type == "QLinearConv" or operator.integers.get("transB"):
        return 0
    return -1 if operator.type == "QLinearMatMul" else operator.integers.get("axis", 1)
