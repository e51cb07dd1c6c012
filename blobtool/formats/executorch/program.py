"""Reads a .pte into a Graph.

A program has methods, which become subgraphs, with `forward` first. A method has a list of
values, some of which are tensors, and instructions that call a kernel or a delegate on them.
Portable and Cortex-M kernels take their weights as such values. A delegate has a payload in its
backend's own format, whose tensors and operators are added to the method's.
"""

import struct
from collections.abc import Iterator
from dataclasses import replace

from blobtool.formats.executorch import storage
from blobtool.formats.executorch.delegates import Payload, read_delegate
from blobtool.formats.executorch.storage import item, part
from blobtool.formats.graph import Graph, Node, in_order_of_use
from blobtool.model.flatbuffer import ABSENT, Bytes, DamagedModel, Span, Table
from blobtool.model.needs import ethos_configuration
from blobtool.model.parts import Place, Tensor
from blobtool.model.reader import MAX_TENSORS, require_within

_HEADER = struct.Struct("<8x4s4xQQ")
# The slots of Program, ExecutionPlan, Tensor and ExtraTensorInfo in ExecuTorch's program.fbs
_METHODS, _BUFFERS, _INLINE_PAYLOADS, _SEGMENTS, _CONSTANTS, _MUTABLES, _NAMED = range(1, 8)
_NAME, _SIGNATURE, _VALUES, _INPUTS, _OUTPUTS, _CHAINS, _KERNELS, _DELEGATES = range(8)
_TYPE, _SIZES, _DIM_ORDER, _DATA_INDEX, _ALLOCATION, _EXTRA = 0, 2, 3, 5, 6, 9
_MUTABLE_INDEX, _FULL_NAME, _IS_EXTERNAL = range(3)
_INSTRUCTIONS = 2
# The members of its unions
_KERNEL_CALL, _DELEGATE_CALL = 1, 2
_TENSOR, _TENSOR_LISTS = 5, (10, 11)
_SCALAR_TYPES = {2: "int64", 3: "bool", 4: "float64", 6: "string"}

_CONVERTERS = ("quantized_decomposed::dequantize", "aten::permute_copy", "dim_order_ops::")


def read_program(data: Bytes) -> Graph:
    program = _Program(data)
    tables = sorted(program.root.tables(_METHODS), key=_forward_first)
    if not tables:
        raise DamagedModel("it has no method")
    require_within(sum(table.count(_VALUES) for table in tables), MAX_TENSORS, "values")
    methods = [_Method(program, table, number) for number, table in enumerate(tables)]
    nodes = tuple(node for method in methods for node in method.nodes)
    # A method without instructions only returns a setting, and takes no part in an inference.
    working = [method for method in methods if method.nodes]
    commands = [n.inputs[0].data for n in nodes if n.name == "EthosUBackend" and n.inputs]
    return Graph(
        "executorch",
        tuple(port for method in working for port in method.ports(_INPUTS, "input")),
        tuple(port for method in working for port in method.ports(_OUTPUTS, "output")),
        nodes,
        in_order_of_use((tensor for method in methods for tensor in method.tensors), nodes),
        external=tuple(name for method in methods for name in method.external),
        accelerator=ethos_configuration(commands[0].of(data)) if commands else None,
    )


def _forward_first(method: Table) -> tuple[bool, str]:
    return method.string(_NAME) != "forward", method.string(_NAME)


class _Program:
    """Finds the data that methods refer to."""

    def __init__(self, data: Bytes) -> None:
        self.data, base = data, 0
        if data[8:12] == b"eh00":  # A program without segments has no such header.
            file = Span(0, len(data))
            _, size, base = _HEADER.unpack(part(file, 0, _HEADER.size, "its header").of(data))
            part(file, 0, size, "its program")
        root = self.root = Table.root(data)
        self._segments = storage.read_segments(root, _SEGMENTS, base)
        self.named = dict(storage.named_segment(e, self._segments) for e in root.tables(_NAMED))
        self._buffers = [buffer.vector(0) for buffer in root.tables(_BUFFERS)]
        self._inline_payloads = [payload.vector(0) for payload in root.tables(_INLINE_PAYLOADS)]
        self._constants = _offsets(root.table(_CONSTANTS))
        self._mutables = [_offsets(table) for table in root.tables(_MUTABLES)]

    def with_data(self, tensor: Tensor, table: Table) -> Tensor:
        """A tensor that also has working memory is state, and its data is its first value."""
        if not (index := table.scalar(_DATA_INDEX, "I")):
            return tensor
        segment, offsets = self._constants
        if table.field(_ALLOCATION):
            extra = table.table(_EXTRA)
            number = extra.scalar(_MUTABLE_INDEX, "Q") if extra else 0
            segment, offsets = item(self._mutables, number, "segment of state")
        elif not offsets:  # Early releases kept constants inside the flatbuffer.
            return storage.with_data(tensor, item(self._buffers, index, "buffer"))
        room = item(self._segments, segment, "segment")
        return storage.with_data(tensor, room, item(offsets, index, "constant"))

    def payload(self, reference: Table | None) -> Span:
        if reference is None:
            raise DamagedModel("a delegate has no data")
        payloads = self._segments if reference.scalar(0, "b") else self._inline_payloads
        return item(payloads, reference.scalar(1, "I"), "delegate's data")


def _offsets(table: Table | None) -> tuple[int, tuple[int, ...]]:
    """A segment's number, and where in it each tensor starts."""
    return (table.scalar(0, "I"), table.numbers(1, "Q")) if table else (0, ())


class _Method:
    def __init__(self, program: _Program, table: Table, number: int) -> None:
        self._program, self._table, self._number = program, table, number
        self._name = table.string(_NAME)
        self._values = [_member(value) for value in table.tables(_VALUES)]
        self._kernels = [_kernel_name(kernel) for kernel in table.tables(_KERNELS)]
        self._delegates = table.tables(_DELEGATES)
        self.external: list[str] = []
        self.tensors = [self._tensor(index, *value) for index, value in enumerate(self._values)]
        """One for each value, and then those inside delegates."""
        self.nodes: list[Node] = []
        for chain in table.tables(_CHAINS):
            for kind, call in map(_member, chain.tables(_INSTRUCTIONS)):
                if call and kind == _KERNEL_CALL:
                    self._add_kernel(call)
                elif call and kind == _DELEGATE_CALL:
                    self._add_delegate(call)

    def ports(self, slot: int, word: str) -> Iterator[Tensor]:
        """A program keeps no names for its inputs and outputs, so they are numbered."""
        for position, index in enumerate(self._table.numbers(slot)):
            tensor = item(self.tensors, index, "value")
            yield replace(tensor, name=f"{self._name}.{word}{position}")

    def _tensor(self, index: int, kind: int, table: Table | None) -> Tensor:
        place: Place = self._number, index
        name = f"{self._name}.value{index}"
        if kind != _TENSOR or table is None:
            return Tensor(*place, name, _SCALAR_TYPES.get(kind, "variant"), (), ABSENT, None)
        extra = table.table(_EXTRA)
        name = (extra.string(_FULL_NAME) if extra else "") or name
        tensor = storage.described(table, (_TYPE, _SIZES, _DIM_ORDER), place, name)
        if extra and extra.scalar(_IS_EXTERNAL, "b"):
            self.external.append(name)
            return tensor
        return self._program.with_data(tensor, table)

    def _tensors_among(self, indices: tuple[int, ...]) -> tuple[Tensor, ...]:
        """The other arguments of a call are its settings."""
        flat: list[int] = []
        for index in indices:
            kind, table = item(self._values, index, "value")
            listed = table.numbers(0) if table and kind in _TENSOR_LISTS else (index,)
            flat += (each for each in listed if each >= 0)
        return tuple(self.tensors[i] for i in flat if item(self._values, i, "value")[0] == _TENSOR)

    def _add_kernel(self, call: Table) -> None:
        """A kernel's last argument is what it returns, which it also takes to write into."""
        name = item(self._kernels, call.scalar(0, "i"), "operator")
        arguments = call.numbers(1)
        outputs = self._tensors_among(arguments[-1:])
        written = {tensor.place for tensor in outputs}
        inputs = tuple(t for t in self._tensors_among(arguments[:-1]) if t.place not in written)
        is_custom, converts = not name.startswith("aten::"), name.startswith(_CONVERTERS)
        place = self._number, len(self.nodes)
        self.nodes.append(Node(*place, name, inputs, outputs, 1, is_custom, "", converts))

    def _add_delegate(self, call: Table) -> None:
        table = item(self._delegates, call.scalar(0, "i"), "delegate")
        program = self._program
        first = self._number, len(self.tensors)
        payload = Payload(program.data, program.payload(table.table(1)), program.named, first)
        table.reader.spend(payload.span.size)
        found = read_delegate(table.string(0), payload)
        self.tensors += found.tensors
        self.external += found.external
        for node in found.nodes:
            self.nodes.append(replace(node, subgraph=self._number, index=len(self.nodes)))


def _member(table: Table) -> tuple[int, Table | None]:
    """The kind and the table of a union that is a table's first field."""
    return table.scalar(0, "B"), table.table(1)


def _kernel_name(table: Table) -> str:
    """As the runtime looks it up, such as aten::convolution.out."""
    return ".".join(filter(None, (table.string(0), table.string(1))))
