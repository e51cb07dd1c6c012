"""What a model consists of. Every span counts from the first of the bytes that were read.

Nothing here is ever changed. The small parts are not `frozen`, as that makes reading a model
a third slower.
"""

import math
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from blobtool.model.flatbuffer import ABSENT, Bytes, Span, Table
from blobtool.model.names import dtype_bits

Place = tuple[int, int]
"""Which tensor or operator is meant: its subgraph, and its index there."""
"""A tensor's subgraph, and its index there."""


@dataclass(slots=True, unsafe_hash=True)
class Quantization:
    """Zero points are int64, and the other vectors float32. An absent vector has size 0."""

    scale: Span
    zero_point: Span
    min: Span
    max: Span
    axis: int
    stated_zero_points: tuple[int, ...] = ()
    """For a format that does not store them as int64."""

    def scales(self, data: Bytes) -> tuple[float, ...]:
        return struct.unpack(f"<{self.scale.size // 4}f", self.scale.of(data))

    def zero_points(self, data: Bytes) -> tuple[int, ...]:
        """Absent zero points are given as one zero per scale."""
        stored = struct.unpack(f"<{self.zero_point.size // 8}q", self.zero_point.of(data))
        return stored or self.stated_zero_points or (0,) * (self.scale.size // 4)


@dataclass(slots=True, unsafe_hash=True)
class Tensor:
    subgraph: int
    index: int
    name: str
    dtype: str
    shape: tuple[int, ...]
    data: Span
    """Has size 0 unless the tensor is a constant."""
    quantization: Quantization | None
    layout: str = ""
    """Empty if the data lies as the shape says. Else "sparse", "compressed" or a oneDNN tag."""
    buffer: int = 0
    is_variable: bool = False
    lookup_table: Span = ABSENT
    """If TFLite Micro's compression made `data` a list of indices: the values that they select."""

    @property
    def place(self) -> Place:
        return self.subgraph, self.index

    @property
    def dense_size(self) -> int:
        """The bytes that the shape and type call for: 0 if the type has no fixed size."""
        elements = math.prod(1 if extent < 0 else extent for extent in self.shape)
        return (elements * dtype_bits(self.dtype) + 7) // 8


@dataclass(slots=True, unsafe_hash=True)
class Operator:
    subgraph: int
    index: int
    name: str
    version: int
    inputs: tuple[int, ...]
    """Tensor indices. -1 is an omitted input."""
    outputs: tuple[int, ...]
    is_custom: bool
    custom_options: Span
    table: Table = field(compare=False, repr=False)

    @property
    def options(self) -> Table | None:
        """The table of built-in options, such as Conv2DOptions."""
        return self.table.table(4) or self.table.table(12)


@dataclass(slots=True, unsafe_hash=True)
class Subgraph:
    tensors: tuple[Tensor, ...]
    operators: tuple[Operator, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


@dataclass(slots=True, unsafe_hash=True)
class Buffer:
    data: Span
    is_outside: bool
    """Whether the data is kept behind the flatbuffer, through `Buffer.offset`."""
    element: int
    """The position of the offset to `table`, in the model's vector of buffers."""
    table: Table = field(compare=False, repr=False)


@dataclass(frozen=True)
class Model:
    format: str
    subgraphs: tuple[Subgraph, ...]
    metadata: Mapping[str, Span]
    buffers: tuple[Buffer, ...] = field(repr=False)
    data: bytes = field(repr=False)

    def tensors(self) -> Iterator[Tensor]:
        return (tensor for graph in self.subgraphs for tensor in graph.tensors)

    def operators(self) -> Iterator[Operator]:
        return (operator for graph in self.subgraphs for operator in graph.operators)

    def tensor(self, subgraph: int, index: int) -> Tensor:
        return self.subgraphs[subgraph].tensors[index]

    def metadata_bytes(self, name: str) -> bytes | None:
        span = self.metadata.get(name, ABSENT)
        return bytes(span.of(self.data)) or None

    @property
    def inputs(self) -> list[Tensor]:
        return [self.tensor(0, index) for index in self.subgraphs[0].inputs]

    @property
    def outputs(self) -> list[Tensor]:
        return [self.tensor(0, index) for index in self.subgraphs[0].outputs]
