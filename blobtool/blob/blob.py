"""A blob that has been read and checked."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Self

from blobtool.blob.descriptions import read_description
from blobtool.blob.header import GRAPH_HASH, DamagedBlob, Flags, Form, Header, find_header
from blobtool.blob.keys import Value, read_value
from blobtool.blob.options import PackOptions
from blobtool.blob.probe import read_probe
from blobtool.blob.records import Found, Type, read_records
from blobtool.blob.table import Entry, read_table
from blobtool.errors import BlobtoolError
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
    """What was packed: "tflite", "circle" or "raw"."""
    options: PackOptions
    keys: Mapping[str, Value]
    attachments: Mapping[str, bytes]
    model: Model | None
    """None for raw and weights-only blobs."""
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
            self._describe_from_graph(self.model, entries)
        else:
            self._describe_from_records(records, entries)
        self.tensors = tuple(sorted(self.table, key=lambda tensor: tensor.data.offset))
        marked = frozenset(entry.place for entry in entries if entry.is_trainable)
        self.trainable = marked if header.flags & Flags.DECLARES_TRAINABLE else None

    def _read_settings(self, records: list[Found]) -> None:
        named = [(r.type, r.name, bytes(r.value.of(self.data))) for r in records]
        self.attachments = {name: value for kind, name, value in named if kind is Type.FILE}
        self.keys = {
            name: read_value(kind, value)
            for kind, name, value in named
            if kind < Type.OPTIONS and kind is not Type.FILE
        }
        options = b"".join(value for kind, _, value in named if kind is Type.OPTIONS)
        self.options = PackOptions.from_bytes(options)
        form = self.header.form
        if (self.options.raw, self.options.weights_only) != (
            form == Form.RAW,
            form == Form.WEIGHTS_ONLY,
        ):
            raise DamagedBlob("its options and its header disagree on its form")

    def _describe_from_graph(self, model: Model, entries: list[Entry]) -> None:
        self.format, self.table = model.format, tuple(constants(model))
        if [(t.place, t.dtype, t.data) for t in self.table] != [entry[:3] for entry in entries]:
            raise DamagedBlob("its table does not match its graph")
        self.quantized = tuple(t for t in model.tensors() if _has_scales(t))
        self.operator_of = {place: operator.name for place, operator in first_users(model).items()}

    def _describe_from_records(self, records: list[Found], entries: list[Entry]) -> None:
        self.format = "raw" if self.options.raw else IDENTIFIERS.get(self.data[:4], "")
        found = [read_description(self.data, r) for r in records if r.type is Type.TENSOR]
        known = {tensor.place: tensor for tensor, _ in found}
        if not self.format or (self.options.raw and entries):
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

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @cached_property
    def graph_hash(self) -> str | None:
        """Names the structure that these weights fit. None for a raw blob."""
        if self.model:
            return graph_hash(self.model)
        return None if self.options.raw else GRAPH_HASH.of(self.data).hex()

    @cached_property
    def quantization_hash(self) -> str | None:
        """Names all scales and zero points, activations' included. None for a raw blob."""
        return None if self.options.raw else quantization_hash(self.quantized, self.data)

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
