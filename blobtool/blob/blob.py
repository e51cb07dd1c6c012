"""A blob that has been read and checked."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Self

from blobtool.blob.descriptions import read_description
from blobtool.blob.header import GRAPH_HASH, DamagedBlob, Flags, Form, Header, find_header
from blobtool.blob.keys import Value, measured_arena, read_value
from blobtool.blob.options import PackOptions
from blobtool.blob.probe import read_probe
from blobtool.blob.records import RecordType, StoredRecord, read_records
from blobtool.blob.table import Entry, read_table
from blobtool.blob.trailer import IN_PLACE_OPTIONS
from blobtool.errors import BlobtoolError
from blobtool.formats import REARRANGED, Graph, format_of
from blobtool.formats.tflite import graph_of
from blobtool.model import (
    Model,
    Tensor,
    constants,
    first_users,
    graph_hash,
    quantization_hash,
    read_model,
)
from blobtool.model.parts import Place
from blobtool.model.reader import IDENTIFIERS


class Blob:
    """Immutable. Two blobs are equal if their bytes are. All spans count from `data[0]`."""

    data: bytes
    format: str
    """What was packed: the name of one of `blobtool.formats.FORMATS`, or "raw"."""
    options: PackOptions
    keys: Mapping[str, Value]
    attachments: Mapping[str, bytes]
    model: Model | None
    """A whole .tflite or .circle blob in full detail. `graph` serves for every format."""
    table: tuple[Tensor, ...]
    """The constants that have data, in order of first use. Firmware counts them so."""
    tensors: tuple[Tensor, ...]
    """The same tensors, by offset."""
    quantized: tuple[Tensor, ...]
    """Every tensor that has scales, activations included."""
    operator_of: Mapping[Place, str]
    """By `Tensor.place`, the name of the first operator that reads a constant."""
    trainable: frozenset[Place] | None
    """The places of the tensors that a circle+ declares trainable. None without a declaration."""

    @classmethod
    def parse(cls, data: bytes) -> Self:
        """Read a blob. The erased rest of a flash slot may follow it, and is dropped."""
        data = bytes(data)
        header = find_header(data)
        if header is None:
            raise BlobtoolError("this is not a blob. Make one with `blobtool pack`.")
        if header.form == Form.GRAPH:
            raise BlobtoolError(
                "this is a graph without its weights. Give the weights-only blob, or the .wof, "
                "and this file as --graph."
            )
        rest = data[header.blob_size :]
        if rest.strip(b"\xff\0"):
            raise DamagedBlob(f"{len(rest):,} other bytes follow its end")
        return cls(data[: header.blob_size], header)

    def __init__(self, data: bytes, header: Header, model: Model | None = None) -> None:
        """`model` spares reading `data` as one again."""
        self.data, self.header = data, header
        records = list(read_records(data, header.records))
        self._read_settings(records)
        self.probe = read_probe(data, records)
        entries = read_table(data, header)
        self.model = (model or read_model(data)) if header.form == Form.WHOLE else None
        if self.model:
            self._describe_from_model(self.model, entries)
        elif self.in_place:
            self._describe_from_payload(entries)
        else:
            self._describe_from_records(records, entries)
        self.tensors = tuple(sorted(self.table, key=lambda tensor: tensor.data.offset))
        marked = frozenset(entry.place for entry in entries if entry.is_trainable)
        self.trainable = marked if header.flags & Flags.DECLARES_TRAINABLE else None

    def _read_settings(self, records: list[StoredRecord]) -> None:
        named = [(r.type, r.name, bytes(r.value.of(self.data))) for r in records]
        self.attachments = {name: value for kind, name, value in named if kind is RecordType.FILE}
        self.keys = {
            name: read_value(kind, value)
            for kind, name, value in named
            if kind < RecordType.OPTIONS and kind is not RecordType.FILE
        }
        options = b"".join(value for kind, _, value in named if kind is RecordType.OPTIONS)
        is_model_in_place = options == IN_PLACE_OPTIONS
        self.options = PackOptions.from_bytes(b"" if is_model_in_place else options)
        stated = self.options.raw or is_model_in_place, self.options.weights_only
        if stated != (self.in_place, self.header.form == Form.WEIGHTS_ONLY):
            raise DamagedBlob("its options and its header disagree on its form")

    def _describe_from_model(self, model: Model, entries: list[Entry]) -> None:
        self.format, self.table = model.format, tuple(constants(model))
        if [(t.place, t.dtype, t.data) for t in self.table] != [entry[:3] for entry in entries]:
            raise DamagedBlob("its table does not match its graph")
        self.quantized = tuple(t for t in model.tensors() if _has_scales(t))
        self.operator_of = {place: operator.name for place, operator in first_users(model).items()}

    def _describe_from_payload(self, entries: list[Entry]) -> None:
        graph = self.graph
        if entries or not (graph or self.options.raw):
            raise DamagedBlob("its header contradicts itself")
        self.format = graph.format if graph and not self.options.raw else "raw"
        self.table, self.quantized = (graph.constants, graph.quantized) if graph else ((), ())
        self.operator_of = {p: node.name for p, node in graph.users.items()} if graph else {}

    def _describe_from_records(self, records: list[StoredRecord], entries: list[Entry]) -> None:
        self.format = IDENTIFIERS.get(self.data[:4], "")
        found = [read_description(self.data, r) for r in records if r.type is RecordType.TENSOR]
        known = {tensor.place: tensor for tensor, _ in found}
        if not self.format:
            raise DamagedBlob("its header contradicts itself")
        for entry in entries:
            tensor = known.get(entry.place)
            if not tensor or tensor.dtype != entry.dtype or tensor.data.size:
                raise DamagedBlob("its table does not match its records")
            if not tensor.layout and entry.data.size < tensor.dense_size:
                raise DamagedBlob(f"tensor {tensor.index} has too little data for its shape")
            known[entry.place] = replace(tensor, data=entry.data)
        self.table = tuple(known[entry.place] for entry in entries)
        self.quantized = tuple(tensor for tensor in known.values() if _has_scales(tensor))
        self.operator_of = {tensor.place: operator for tensor, operator in found if operator}

    @property
    def in_place(self) -> bool:
        """Whether the file that was packed lies unchanged at byte 0: raw, ONNX or ExecuTorch."""
        return self.header.form == Form.RAW

    @property
    def payload(self) -> memoryview:
        """The bytes before the table. If `in_place`, they are the file that was packed."""
        return memoryview(self.data)[: self.header.table - self.header.padding]

    @cached_property
    def graph(self) -> Graph | None:
        """Inputs, outputs, operators and tensors, in any format. None for a weights-only blob, and
        for a raw one unless it holds a sound ONNX or ExecuTorch file."""
        if self.model:
            return graph_of(self.model)
        format = format_of(self.payload) if self.in_place else None
        if format is None or format in REARRANGED:
            return None
        try:
            return format.read(self.payload)
        except BlobtoolError:
            if self.options.raw:
                return None
            raise

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @cached_property
    def graph_hash(self) -> str | None:
        """Names the structure that these weights fit. Only for .tflite and .circle."""
        if self.model:
            return graph_hash(self.model)
        return None if self.in_place else GRAPH_HASH.of(self.data).hex()

    @cached_property
    def quantization_hash(self) -> str | None:
        """Names all scales and zero points, activations' included. Likewise."""
        return None if self.in_place else quantization_hash(self.quantized, self.data)

    @property
    def measured_arena(self) -> Value:
        """The key `arena`, or else ESPHome's `tensor_arena_size`. None if the blob has neither."""
        return measured_arena(self.keys)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Blob) and self.data == other.data

    def __hash__(self) -> int:
        return hash(self.data)

    def __repr__(self) -> str:
        return f"<Blob {self.sha256[:12]}, {len(self.data):,} bytes>"


def _has_scales(tensor: Tensor) -> bool:
    return tensor.quantization is not None and tensor.quantization.scale.size > 0


def is_blob(data: bytes) -> bool:
    """Whether these bytes are meant to be a blob. A damaged header is refused."""
    header = find_header(data)
    return header is not None and header.form != Form.GRAPH
