"""What `blobtool export` reads and makes for each format. Nothing here writes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from blobtool import export as formats
from blobtool.blob import Blob, load_blob, unpack
from blobtool.blob.inputs import extract_model, read_input
from blobtool.check import check, load_target
from blobtool.export import ExportError, Segment
from blobtool.export.images import joined, sectors_of
from blobtool.export.uf2 import bootloader_of
from blobtool.export.wof import require_fit
from blobtool.files import read_file
from blobtool.gate import Decision, decide_without_device, judge
from blobtool.model import Model, read_model

if TYPE_CHECKING:
    from blobtool.release import Release

_WRONG_ANSWERS = "miscomputes", "encoding"
"""What onert-micro does not notice. A kernel that it lacks may be in the user's own build."""
_NOTABLE_ERASE = 4096


@dataclass(frozen=True)
class ExportOptions:
    """The command's options, already checked to go together."""

    file: Path
    output: Path
    since: Path | None
    ops: str | None
    graph: Path | None
    name: str | None
    operators: str | None
    arena: int | None
    address: int | None
    sector: int | None
    family: str | None
    factory: bool
    slot_size: int | None
    state_address: int | None
    state_size: int | None
    erased: int | None
    release: Path | None
    key: Path | None
    product: str | None
    partition: str | None
    sequence: int | None
    window: int | None
    spare: Path | None
    codec: int | None
    encrypt: Path | None
    force: bool


@dataclass
class Export:
    format: str
    request: ExportOptions
    blob: Blob
    old: Blob | None
    files: dict[Path, bytes] = field(default_factory=dict)
    summary: str = ""
    facts: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def heed(self, decision: Decision) -> None:
        decision.raise_if_blocked()
        self.warnings += map(str, decision.findings)
        self.facts["forced"] += [finding.code for finding in decision.overridden]


def export(format: str, request: ExportOptions) -> Export:
    blob, old = _load(request.file, request.since)
    facts = {"sha256": blob.sha256, "size": len(blob.data), "forced": []}
    result = Export(format, request, blob, old, facts=facts)
    # A .wof has a stricter comparison of its own, and carries no keys.
    result.heed(decide_without_device(blob, None if format == "wof" else old, force=request.force))
    _FORMATS.get(format, _image)(result)
    return result


def _load(file: Path, since: Path | None) -> tuple[Blob, Blob | None]:
    """A model takes its options from a blob that it meets, and from OLD its keys too."""
    if since is None:
        return load_blob(file), None
    old = load_blob(since)
    blob = load_blob(file, old)
    return blob, old if old.options == blob.options else load_blob(since, blob.options)


def _wof(result: Export) -> None:
    request = result.request
    model = _plain_model(result.blob, request.graph)
    wof, graph, tensors = formats.divide(model, request.ops or "all", result.blob.options.align)
    beside = request.output.with_name(f"{request.output.stem}.graph.{model.format}")
    if result.old:
        require_fit(model, tensors, _plain_model(result.old, request.graph))
    elif beside.is_file() and read_file(beside) != graph:
        result.warnings.append(f"{beside} changed. Firmware with the old one needs building again.")
    if result.blob.quantized and not result.old:
        result.warnings.append(
            "the scales stay in the graph, so this .wof gives wrong answers with the graph of "
            "another version. Check that with `--since OLD`."
        )
    errors = check(result.blob, load_target("onert-micro"), model=model).errors
    result.heed(judge((e for e in errors if e.code in _WRONG_ANSWERS), force=request.force))
    result.warnings += [str(e) for e in errors if str(e) not in result.warnings][:1]
    result.files = {request.output: wof, beside: graph}
    result.facts["tensors"] = [tensor.index for tensor in tensors]
    result.summary = f"the weights of {len(tensors)} tensors, and the graph without them"


def _checkpoint(result: Export) -> None:
    from blobtool.training import export_checkpoint

    exported = export_checkpoint(
        _plain_model(result.blob, result.request.graph), result.request.ops
    )
    result.files = {result.request.output: exported.data}
    result.warnings += exported.warnings
    result.facts["tensors"] = [tensor.index for tensor in exported.tensors]
    result.summary = (
        f"an onert-micro checkpoint with the weights of {len(exported.tensors)} tensors"
    )


def _plain_model(blob: Blob, graph: Path | None) -> Model:
    if blob.in_place:
        raise ExportError(f"this format needs a .circle or .tflite model, not {blob.format}.")
    return read_model(unpack(blob, extract_model(read_input(graph)) if graph else None))


def _header(result: Export) -> None:
    name = result.request.name or result.request.output.stem
    if result.format == "utensor":
        text = formats.utensor_header(result.blob, name, result.warnings.append)
    else:
        text = formats.c_header(result.blob, name)
    result.files = {result.request.output: text.encode()}
    result.summary = f"finds {len(result.blob.table)} tensors from the blob's address"


def _tflite_micro_header(result: Export) -> None:
    request = result.request
    header = formats.tflite_micro_header(
        result.blob,
        request.name or request.output.stem,
        operators=(request.operators or "").replace(",", " ").split(),
        arena=request.arena,
    )
    result.files = {request.output: header.text.encode()}
    result.facts |= {"operators": list(header.operators), "arena": header.arena}
    result.summary = f"{len(header.operators)} operators and an arena of {header.arena:,} bytes"


def _image(result: Export) -> None:
    request = result.request
    if request.erased not in (None, 0, 0xFF):
        raise ExportError("erased flash reads as 0xff or 0x00. Give one of those.")
    erased = b"\0" if request.erased == 0 else b"\xff"
    if result.format == "uf2":
        segments, data = _uf2(result, erased)
    else:
        segments = _segments(result, erased[0], request.sector or 0)
        as_text = formats.to_hex if result.format == "hex" else formats.to_srec
        data = formats.to_bin(segments, erased) if result.format == "bin" else as_text(segments)
    result.files = {request.output: data}
    result.facts["segments"] = [{"address": s.address, "size": len(s.data)} for s in segments]


def _uf2(result: Export, erased: bytes) -> tuple[list[Segment], bytes]:
    request = result.request
    family = formats.family_id(request.family) if request.family else None
    if family is None:
        result.warnings.append("most UF2 bootloaders ignore a file that names no --family.")
    bootloader = bootloader_of(family, request.sector)
    segments = _segments(result, erased[0], bootloader.sector_at)
    data = formats.to_uf2(segments, family, erased, request.sector)
    if request.sector not in (None, bootloader.sector):
        result.warnings.append("--sector was not used, since this family's own sectors are known.")
    for run in joined(segments):
        if (beyond := -run.end % bootloader.sector_at(run.end - 1)) >= _NOTABLE_ERASE:
            result.summary += f"; the bootloader erases up to {run.end + beyond:#010x}"
    return segments, data


def _segments(result: Export, erased: int, sector: int | Callable[[int], int]) -> list[Segment]:
    request, blob, address = result.request, result.blob, result.request.address or 0
    if address % blob.options.align:
        result.warnings.append(
            f"at {address:#x} the tensors lose their alignment of {blob.options.align} bytes."
        )
    if result.old:
        changed = formats.changed_sectors(result.old.data, blob.data, address, sector)
        total = len(sectors_of(blob.data, address, sector))
        result.summary = f"{len(changed)} of {total} sectors changed"
        return changed
    segments = [Segment(address, blob.data)]
    if request.factory:
        from blobtool.update import FactoryLayout, factory_image

        areas = (request.slot_size or 0, request.state_address or 0, request.state_size or 0)
        layout = FactoryLayout(address, *areas, erased)
        parts = factory_image(blob.data, _release(result).to_bytes(), layout)
        segments = [Segment(*part) for part in parts]
    result.summary = " and ".join(f"{len(s.data):,} bytes at {s.address:#010x}" for s in segments)
    return segments


def _update(result: Export) -> None:
    from blobtool.delta import Profile, diff
    from blobtool.update import build_update, encrypt_update, load_encryption_key

    request, release = result.request, _release(result)
    patch = diff(
        result.old, result.blob, Profile(codec=request.codec or 1, window=request.window or 0)
    )
    spare = load_blob(request.spare, result.blob.options).data if request.spare else None
    update = build_update(release.to_bytes(), patch, target=spare, result=result.blob.data)
    if request.encrypt:
        key = load_encryption_key(request.encrypt)
        update, result.facts["encryption_key_id"] = encrypt_update(update, key), key.id
    result.files = {request.output: update}
    result.facts |= {
        "kind": "delta" if result.old else "full",
        "base": result.old and result.old.sha256,
    }
    source = f"a delta from {result.old.sha256[:12]} to" if result.old else "the full image of"
    result.summary = (
        f"{source} {result.blob.sha256[:12]}, which has {len(result.blob.data):,} bytes"
    )
    if request.encrypt:
        result.summary += f", encrypted for key {key.id}"


def _release(result: Export) -> "Release":
    from blobtool.release import load_private_key, load_release, release_of, sign

    request = result.request
    if request.release:
        release = load_release(request.release)
        if release.sha256 != result.blob.sha256:
            raise ExportError(
                f"{request.release} is not for this blob, {result.blob.sha256[:12]}. "
                "Export the blob that was signed, or sign this one."
            )
    else:
        partition = request.partition or "model"
        release = release_of(result.blob, request.product or "", partition, request.sequence or 0)
        release = sign(release, load_private_key(request.key)) if request.key else release
    if release.key_id is None:
        result.warnings.append(
            "the release is unsigned, so a device that trusts a signing key refuses it."
        )
    result.facts["release"] = release.to_json()
    return release


_FORMATS: dict[str, Callable[[Export], None]] = {
    "wof": _wof,
    "checkpoint": _checkpoint,
    "c-header": _header,
    "utensor": _header,
    "tflite-micro": _tflite_micro_header,
    "update": _update,
}
