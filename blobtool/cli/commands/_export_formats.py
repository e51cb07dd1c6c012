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
from blobtool.export.images import uf2_unit
from blobtool.export.wof import require_fit
from blobtool.files import read_file
from blobtool.model import Model, read_model

if TYPE_CHECKING:
    from blobtool.release import Release


@dataclass(frozen=True)
class Request:
    """The command's options, already checked to go together."""

    file: Path
    output: Path
    since: Path | None
    ops: str | None
    graph: Path | None
    name: str | None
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


@dataclass
class Job:
    format: str
    request: Request
    blob: Blob
    old: Blob | None
    files: dict[Path, bytes] = field(default_factory=dict)
    summary: str = ""
    facts: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def export(format: str, request: Request) -> Job:
    blob, old = _load(request.file, request.since)
    job = Job(format, request, blob, old, facts={"sha256": blob.sha256, "size": len(blob.data)})
    _FORMATS.get(format, _image)(job)
    return job


def _load(file: Path, since: Path | None) -> tuple[Blob, Blob | None]:
    """A model takes its options from a blob that it meets, and from OLD its keys too."""
    if since is None:
        return load_blob(file), None
    old = load_blob(since)
    blob = load_blob(file, old)
    return blob, old if old.options == blob.options else load_blob(since, blob.options)


def _wof(job: Job) -> None:
    request = job.request
    model = _plain_model(job.blob, request.graph)
    wof, graph, tensors = formats.divide(model, request.ops or "all", job.blob.options.align)
    beside = request.output.with_name(f"{request.output.stem}.graph.{model.format}")
    if job.old:
        require_fit(model, tensors, _plain_model(job.old, request.graph))
    elif beside.is_file() and read_file(beside) != graph:
        job.warnings.append(f"{beside} changed. Firmware with the old one needs building again.")
    if job.blob.quantized and not job.old:
        job.warnings.append(
            "the scales stay in the graph, so this .wof gives wrong answers with the graph of "
            "another version. Check that with `--since OLD`."
        )
    if errors := check(job.blob, load_target("onert-micro"), model=model).errors:
        job.warnings.append(str(errors[0]))
    job.files = {request.output: wof, beside: graph}
    job.facts["tensors"] = [tensor.index for tensor in tensors]
    job.summary = f"the weights of {len(tensors)} tensors, and the graph without them"


def _checkpoint(job: Job) -> None:
    from blobtool.training import export_checkpoint

    exported = export_checkpoint(_plain_model(job.blob, job.request.graph), job.request.ops)
    job.files = {job.request.output: exported.data}
    job.warnings += exported.warnings
    job.facts["tensors"] = [tensor.index for tensor in exported.tensors]
    job.summary = f"an onert-micro checkpoint with the weights of {len(exported.tensors)} tensors"


def _plain_model(blob: Blob, graph: Path | None) -> Model:
    if blob.options.raw:
        raise ExportError("a raw blob has no tensors. Give a .circle or .tflite model.")
    return read_model(unpack(blob, extract_model(read_input(graph)) if graph else None))


def _header(job: Job) -> None:
    name = job.request.name or job.request.output.stem
    if job.format == "utensor":
        text = formats.utensor_header(job.blob, name, job.warnings.append)
    else:
        text = formats.c_header(job.blob, name)
    job.files = {job.request.output: text.encode()}
    job.summary = f"finds {len(job.blob.table)} tensors from the blob's address"


def _image(job: Job) -> None:
    request = job.request
    if request.erased not in (None, 0, 0xFF):
        raise ExportError("erased flash reads as 0xff or 0x00. Give one of those.")
    erased = b"\0" if request.erased == 0 else b"\xff"
    segments = _segments(job, erased[0])
    if job.format == "uf2":
        data = formats.to_uf2(segments, _family(job), erased)
    elif job.format == "bin":
        data = formats.to_bin(segments, erased)
    else:
        data = formats.to_hex(segments) if job.format == "hex" else formats.to_srec(segments)
    job.files = {request.output: data}
    job.facts["segments"] = [{"address": s.address, "size": len(s.data)} for s in segments]
    if not segments:
        job.summary = "no sector changed, so there is nothing to program"
    elif job.old:
        total = -(-len(job.blob.data) // (request.sector or 1))
        job.summary = f"{len(segments)} of {total} sectors changed"
    else:
        job.summary = " and ".join(f"{len(s.data):,} bytes at {s.address:#010x}" for s in segments)


def _segments(job: Job, erased: int) -> list[Segment]:
    request, address = job.request, job.request.address or 0
    if address % job.blob.options.align:
        job.warnings.append(
            f"at {address:#x} the tensors lose their alignment of {job.blob.options.align} bytes."
        )
    if request.factory:
        from blobtool.update import FactoryLayout, factory_image

        areas = (request.slot_size or 0, request.state_address or 0, request.state_size or 0)
        layout = FactoryLayout(address, *areas, erased)
        parts = factory_image(job.blob.data, _release(job).to_bytes(), layout)
        return [Segment(*part) for part in parts]
    if job.old:
        return formats.changed_sectors(job.old.data, job.blob.data, address, request.sector or 0)
    return [Segment(address, job.blob.data)]


def _family(job: Job) -> int | None:
    family = formats.family_id(job.request.family) if job.request.family else None
    if family is None:
        job.warnings.append("most UF2 bootloaders ignore a file that names no --family.")
    if (job.request.sector or 0) % (unit := uf2_unit(family)):
        raise ExportError(
            f"the UF2 bootloader replaces {unit:,} bytes at a time. Make --sector a multiple of it."
        )
    return family


def _update(job: Job) -> None:
    from blobtool.delta import Profile, diff
    from blobtool.update import build_update

    request, release = job.request, _release(job)
    patch = diff(job.old, job.blob, Profile(window=request.window or 0))
    spare = load_blob(request.spare, job.blob.options).data if request.spare else None
    update = build_update(release.to_bytes(), patch, target=spare, result=job.blob.data)
    job.files = {request.output: update}
    job.facts |= {"kind": "delta" if job.old else "full", "base": job.old and job.old.sha256}
    source = f"a delta from {job.old.sha256[:12]} to" if job.old else "the full image of"
    job.summary = f"{source} {job.blob.sha256[:12]}, which has {len(job.blob.data):,} bytes"


def _release(job: Job) -> "Release":
    from blobtool.release import Release, load_private_key, release_of, sign

    request = job.request
    if request.release:
        release = Release.parse(read_file(request.release))
        if release.sha256 != job.blob.sha256:
            raise ExportError(
                f"{request.release} is not for this blob, {job.blob.sha256[:12]}. "
                "Export the blob that was signed, or sign this one."
            )
    else:
        partition = request.partition or "model"
        release = release_of(job.blob, request.product or "", partition, request.sequence or 0)
        release = sign(release, load_private_key(request.key)) if request.key else release
    if release.key_id is None:
        job.warnings.append("the release is unsigned, so a device with a key refuses it.")
    job.facts["release"] = release.to_json()
    return release


_FORMATS: dict[str, Callable[[Job], None]] = {
    "wof": _wof,
    "checkpoint": _checkpoint,
    "c-header": _header,
    "utensor": _header,
    "update": _update,
}
