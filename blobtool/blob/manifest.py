"""The readable view of a blob. All of it is computed from the blob's bytes."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, Field

from blobtool.blob.blob import Blob
from blobtool.blob.header import WOF_OFFSET
from blobtool.blob.probe import Sample
from blobtool.formats import Graph
from blobtool.layouts import KINDS, native_layouts
from blobtool.model import Span, Tensor, arena_lower_bound
from blobtool.model.parts import Place


class QuantizationInfo(BaseModel):
    scale: list[float | None] = Field(description="One, or one per channel. Null if not finite.")
    zero_point: list[int]
    axis: int


class PortInfo(BaseModel):
    name: str = Field(description="As in the model, where it need not be unique.")
    subgraph: int
    index: int = Field(description="The tensor's index in its subgraph.")
    dtype: str
    shape: list[int] = Field(description="As in the model, whatever the layout.")
    quantization: QuantizationInfo | None


class TensorInfo(PortInfo):
    operator: str | None = Field(description="The first operator that reads it.")
    offset: int = Field(description="From the blob's first byte.")
    size: int
    layout: str = Field(description='A oneDNN tag, "row-major", "sparse" or "compressed".')
    trainable: bool | None = Field(description="Null unless a circle+ lists what trains.")
    sha256: str


class OperatorInfo(BaseModel):
    name: str
    version: int
    custom: bool
    types: list[str] = Field(description="The element types of its inputs and outputs.")
    count: int


class FileInfo(BaseModel):
    size: int
    sha256: str


class SampleInfo(FileInfo):
    dtype: str
    tolerance: float


class ProbeInfo(BaseModel):
    inputs: list[SampleInfo]
    outputs: list[SampleInfo]


class OptionsInfo(BaseModel):
    align: int
    sector: int | None
    layouts: dict[str, str]


class Manifest(BaseModel):
    """What is in a blob. Fields that need a graph are null where the blob has none."""

    manifest_version: Literal[1] = 1
    sha256: str = Field(description="Of the blob. This names the version.")
    size: int
    form: Literal["whole", "weights-only", "raw"]
    format: str = Field(
        description='"tflite", "circle", "onnx", "executorch", "executorch-data" or "raw".'
    )
    options: OptionsInfo
    weights_offset: int
    weights_size: int
    wof_offset: int | None = Field(description="Where onert-micro's .wof starts, if there is one.")
    graph_hash: str | None
    quantization_hash: str | None
    io_hash: str | None = None
    arena_lower_bound: int | None = None
    accelerator: str | None = None
    inputs: list[PortInfo] | None = None
    outputs: list[PortInfo] | None = None
    operators: list[OperatorInfo] | None = None
    keys: dict[str, Any]
    attachments: dict[str, FileInfo]
    probe: ProbeInfo | None
    tensors: list[TensorInfo] = Field(description="The constants, in the order of the table.")


def manifest_of(blob: Blob) -> Manifest:
    options, weights = blob.options, _weights(blob)
    has_wof = options.weights_only and any(blob.data[WOF_OFFSET + 4 : WOF_OFFSET + 8])
    return Manifest(
        sha256=blob.sha256,
        size=len(blob.data),
        form="raw" if options.raw else "weights-only" if options.weights_only else "whole",
        format=blob.format,
        options=OptionsInfo(
            align=options.align, sector=options.sector or None, layouts=dict(options.layouts)
        ),
        weights_offset=weights.offset,
        weights_size=weights.size,
        wof_offset=WOF_OFFSET if has_wof else None,
        graph_hash=blob.graph_hash,
        quantization_hash=blob.quantization_hash,
        keys=dict(blob.keys),
        attachments={name: FileInfo(**_file(data)) for name, data in blob.attachments.items()},
        probe=_probe(blob),
        tensors=_tensors(blob),
        **(_graph(blob, blob.graph) if blob.graph else {}),
    )


def _graph(blob: Blob, graph: Graph) -> dict[str, Any]:
    return {
        "io_hash": graph.io_hash,
        "arena_lower_bound": arena_lower_bound(blob.model) if blob.model else None,
        "accelerator": graph.accelerator,
        "inputs": [PortInfo(**_port(tensor, blob.data)) for tensor in graph.inputs],
        "outputs": [PortInfo(**_port(tensor, blob.data)) for tensor in graph.outputs],
        "operators": _operators(graph),
    }


def _operators(graph: Graph) -> list[OperatorInfo]:
    groups = defaultdict(list)
    for node in graph.operators:
        name = f"{node.delegate}/{node.name}" if node.delegate else node.name
        groups[name, node.version, node.is_custom].append(node)
    return [
        OperatorInfo(
            name=name,
            version=version,
            custom=is_custom,
            types=sorted({t.dtype for node in nodes for t in node.inputs + node.outputs} - {""}),
            count=len(nodes),
        )
        for (name, version, is_custom), nodes in groups.items()
    ]


def _constants(blob: Blob) -> tuple[Tensor, ...]:
    return blob.table + (blob.graph.scale_tensors if blob.graph else ())


def _weights(blob: Blob) -> Span:
    """Where the bytes stay in place, this reaches from the first constant to the last."""
    spans = [tensor.data for tensor in _constants(blob)]
    if not blob.in_place or not spans:
        return blob.header.weights
    return Span(min(spans).offset, max(span.end for span in spans) - min(spans).offset)


def _tensors(blob: Blob) -> list[TensorInfo]:
    @cache
    def digest(span: Span) -> str:
        return hashlib.sha256(span.of(blob.data)).hexdigest()

    native = native_layouts(blob.model) if blob.model else _guessed_layouts(blob)
    return [
        TensorInfo(
            **_port(tensor, blob.data),
            operator=blob.operator_of.get(tensor.place),
            offset=tensor.data.offset,
            size=tensor.data.size,
            layout=tensor.layout or native.get(tensor.place, "row-major"),
            trainable=None if blob.trainable is None else tensor.place in blob.trainable,
            sha256=digest(tensor.data),
        )
        for tensor in _constants(blob)
    ]


def _guessed_layouts(blob: Blob) -> Mapping[Place, str]:
    """Without a graph, an operator's weights are told from its bias by their rank."""
    native = {kind.operator: kind.native for kind in KINDS.values()}
    users = ((t, blob.operator_of.get(t.place, "")) for t in blob.table if len(t.shape) > 1)
    return {tensor.place: native[operator] for tensor, operator in users if operator in native}


def _port(tensor: Tensor, data: bytes) -> dict[str, Any]:
    quantization = None
    if (grid := tensor.quantization) and grid.scale.size:
        quantization = QuantizationInfo(
            # Nine digits give back the same float32.
            scale=[float(f"{s:.9g}") if math.isfinite(s) else None for s in grid.scales(data)],
            zero_point=list(grid.zero_points(data)),
            axis=grid.axis,
        )
    return {
        "name": tensor.name,
        "subgraph": tensor.subgraph,
        "index": tensor.index,
        "dtype": tensor.dtype,
        "shape": list(tensor.shape),
        "quantization": quantization,
    }


def _probe(blob: Blob) -> ProbeInfo | None:
    def infos(samples: tuple[Sample, ...]) -> list[SampleInfo]:
        return [SampleInfo(**_file(s.data), dtype=s.dtype, tolerance=s.tolerance) for s in samples]

    probe = blob.probe
    return ProbeInfo(inputs=infos(probe.inputs), outputs=infos(probe.outputs)) if probe else None


def _file(data: bytes) -> dict[str, Any]:
    return {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
