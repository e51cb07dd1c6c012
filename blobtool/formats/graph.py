"""The one description of a model that every format gives."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from blobtool.model.flatbuffer import Bytes, DamagedModel
from blobtool.model.hashes import ports_hash
from blobtool.model.parts import Place, Tensor

ETHOS_U_OPERATORS = ("ethos-u", "EthosUBackend")
"""Their first input is the NPU's command stream, and their second its encoded weights."""


@dataclass(frozen=True, slots=True)
class Node:
    """One operator in a graph."""

    subgraph: int
    index: int
    name: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    version: int = 1
    is_custom: bool = False
    delegate: str = ""
    """The backend that runs this operator as a part of its own graph, if one does."""
    only_converts: bool = False
    """Whether it passes its first input on in another type or order, as a dequantizer does."""


@dataclass(frozen=True)
class Graph:
    """Spans count from the model's first byte. A dimension of no fixed size is -1."""

    format: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    operators: tuple[Node, ...]
    constants: tuple[Tensor, ...]
    """The tensors that have data, in order of first use."""
    scale_tensors: tuple[Tensor, ...] = ()
    """Further constants, which only hold the scales and zero points of other tensors."""
    external: tuple[str, ...] = ()
    """The names of constants whose data is in another file."""
    accelerator: str | None = None

    def __post_init__(self) -> None:
        """Constants may share their data. Past that, each reader would go over it many times."""
        spans = {tensor.data for tensor in self.constants}
        if sum(span.size for span in spans) > 4 * max((span.end for span in spans), default=0):
            raise DamagedModel("its constants overlap")

    @property
    def io_hash(self) -> str:
        return ports_hash(self.inputs, self.outputs)

    @property
    def required_operators(self) -> tuple[str, ...]:
        """What firmware must have registered: operators, and delegates as a whole."""
        return tuple(sorted({node.delegate or node.name for node in self.operators}))

    @cached_property
    def quantized(self) -> tuple[Tensor, ...]:
        """Every tensor that has scales, activations included."""
        used = (tensor for node in self.operators for tensor in node.inputs + node.outputs)
        tensors = {t.place: t for t in (*self.constants, *self.inputs, *self.outputs, *used)}
        return tuple(t for t in tensors.values() if t.quantization and t.quantization.scale.size)

    @cached_property
    def users(self) -> dict[Place, Node]:
        """The first operator that computes with each tensor, looking past any that convert it."""
        return _users(self.operators)


class Format(NamedTuple):
    """All that a format has to supply."""

    name: str
    """As a release states it, and as firmware declares it."""
    title: str
    """For messages, such as "an ONNX model"."""
    recognize: Callable[[Bytes], bool]
    """Decides by the first bytes, so that a file that is cut off is still recognized."""
    read: Callable[[Bytes], Graph]
    """Raises DamagedModel for a file that is cut off or contradicts itself."""
    skip_marker: Callable[[int], bytes] = lambda size: b""
    """Bytes to put behind a model so that its runtime ignores the `size` bytes that follow them.
    Their length must not depend on `size`."""
    may_lack_weights: bool = False
    """Whether the weights may be in a file that can be shipped as a blob of its own."""


def in_order_of_use(tensors: Iterable[Tensor], operators: Iterable[Node]) -> tuple[Tensor, ...]:
    """Those of the tensors that have data. Any that no operator reads come last."""
    users = _users(tuple(operators))

    def rank(tensor: Tensor) -> tuple[bool, Place]:
        user = users.get(tensor.place)
        return user is None, (user.subgraph, user.index) if user else tensor.place

    return tuple(sorted((tensor for tensor in tensors if tensor.data.size), key=rank))


def _users(operators: tuple[Node, ...]) -> dict[Place, Node]:
    users: dict[Place, Node] = {}
    for node in reversed(operators):
        converts = node.only_converts and node.outputs
        user = users.get(node.outputs[0].place, node) if converts else node
        users |= {tensor.place: user for tensor in node.inputs}
    return users
