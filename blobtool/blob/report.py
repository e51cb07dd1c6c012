"""Manifests and other documents as text for a terminal."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence

from blobtool.blob.manifest import Manifest, PortInfo, QuantizationInfo, TensorInfo
from blobtool.text import columns

_LONGEST_NAME = 48
_LONGEST_VALUE = 100
_ENCODED = "compressed: not stored as a plain array, so the size is that of the encoded values."
_VARINTS = f"{_ENCODED} ONNX stores these as varints, in which a negative number takes 10 bytes."

_Cell = str | int


def manifest_lines(manifest: Manifest) -> Iterator[str]:
    yield from columns([label, str(text)] for label, text in _facts(manifest) if text)
    ports = [("input", manifest.inputs or []), ("output", manifest.outputs or [])]
    yield from _table(
        ["port", "type", "shape", "quantization", "name"],
        ([kind, *_described(port), _name(port)] for kind, group in ports for port in group),
    )
    yield from _table(
        ["operator", "version", "count", "types"],
        ([op.name, op.version, op.count, " ".join(op.types)] for op in manifest.operators or []),
    )
    yield from _table(
        ["#", "offset", "size", "operator", "type", "shape", "quantization", "layout", "name"],
        (_tensor_row(number, tensor) for number, tensor in enumerate(manifest.tensors)),
    )
    if any(tensor.layout == "compressed" for tensor in manifest.tensors):
        yield _VARINTS if manifest.format == "onnx" else _ENCODED
    yield from _table(["key", "value"], ([key, _value(v)] for key, v in manifest.keys.items()))
    yield from _table(
        ["file", "size", "sha256"],
        ([name, file.size, file.sha256[:16]] for name, file in manifest.attachments.items()),
    )


def _facts(manifest: Manifest) -> Iterator[tuple[str, object]]:
    form = "raw" if manifest.form == "raw" else f"{manifest.format}, {manifest.form}"
    yield "blob", f"{form}, {manifest.size:,} bytes"
    yield "sha256", manifest.sha256
    if manifest.tensors:
        aligned = f", aligned to {manifest.options.align}" if manifest.graph_hash else ""
        yield "weights", f"{manifest.weights_size:,} bytes at {manifest.weights_offset:,}{aligned}"
    if trained := [tensor for tensor in manifest.tensors if tensor.trainable]:
        sectors = f", on sectors of {manifest.options.sector}" if manifest.options.sector else ""
        yield "trainable", f"{len(trained)} tensors, marked *{sectors}"
    yield "wof", manifest.wof_offset and f"at {manifest.wof_offset}"
    yield "arena", manifest.arena_lower_bound and f"at least {manifest.arena_lower_bound:,} bytes"
    yield "accelerator", manifest.accelerator
    yield "graph hash", manifest.graph_hash
    yield "quantization hash", manifest.quantization_hash
    yield "io hash", manifest.io_hash
    for output in manifest.probe.outputs if manifest.probe else []:
        yield "probe", f"{output.size:,} bytes of {output.dtype}, within {output.tolerance:g}"


def _tensor_row(number: int, tensor: TensorInfo) -> list[_Cell]:
    position: list[_Cell] = [number, tensor.offset, tensor.size, tensor.operator or ""]
    layout = "" if tensor.layout == "row-major" else tensor.layout
    return [*position, *_described(tensor), layout, "* " * bool(tensor.trainable) + _name(tensor)]


def _described(port: PortInfo) -> list[_Cell]:
    return [port.dtype, "x".join(map(str, port.shape)) or "scalar", _grid(port.quantization)]


def _grid(grid: QuantizationInfo | None) -> str:
    if grid is None:
        return ""
    if len(grid.scale) > 1:
        return f"{len(grid.scale)} on axis {grid.axis}"
    scale = "NaN" if grid.scale[0] is None else f"{grid.scale[0]:.4g}"
    return f"{scale}, zero {grid.zero_point[0]}"


def _name(port: PortInfo) -> str:
    """Converters join the names of fused layers with semicolons, and paths differ at the end."""
    if len(port.name) <= _LONGEST_NAME:
        return port.name
    return "..." + port.name.split(";")[0][3 - _LONGEST_NAME :]


def _value(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."


def document_lines(document: Mapping[str, object]) -> Iterator[str]:
    """A flat document as a list of facts."""
    yield from columns(
        [name.replace("_", " "), f"{value:,}" if type(value) is int else str(value or "none")]
        for name, value in document.items()
    )


def _table(titles: Sequence[_Cell], rows: Iterable[Sequence[_Cell]]) -> Iterator[str]:
    if body := list(rows):
        yield ""
        yield from columns([titles, *body])
