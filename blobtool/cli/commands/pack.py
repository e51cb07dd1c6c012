"""`blobtool pack`: a model becomes a blob and its manifest."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from blobtool.cli.output import JsonFlag, printable, warn
from blobtool.errors import BlobtoolError
from blobtool.files import write_files
from blobtool.text import parse_size

if TYPE_CHECKING:
    from blobtool.blob import Blob, PackOptions

_MODEL = "A .tflite or .circle, also as a C array, nnpackage, zip or gzip. - is standard input."
_LAYOUT = "Reorder weights: utensor, a oneDNN tag such as hwio, or KIND=TAG. Repeatable."
_SECTOR = "Give a circle+'s trainable tensors their own flash sectors of this size, such as 4096."
_TOLERANCE = "How far the probe's output may be off. Default: 3 steps of int8, 0.001 of a float."


def command(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help=_MODEL)],
    output: Annotated[Path, Option("--output", "-o", help="The blob to write.")],
    align: Annotated[
        int | None, Option(parser=parse_size, metavar="N", help="Tensor alignment. Default: 16.")
    ] = None,
    weights_only: Annotated[
        bool, Option("--weights-only", help="Leave the graph out, and write it beside the blob.")
    ] = False,
    raw: Annotated[bool, Option("--raw", help="Take any file as it is, without parsing.")] = False,
    layout: Annotated[list[str] | None, Option(metavar="TAG", help=_LAYOUT)] = None,
    sector: Annotated[int | None, Option(parser=parse_size, metavar="N", help=_SECTOR)] = None,
    meta: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="A typed key. Repeatable.")
    ] = None,
    meta_file: Annotated[Path | None, Option(help="A JSON object of keys.")] = None,
    attach: Annotated[
        list[str] | None, Option(metavar="[NAME=]FILE", help="A file to carry. Repeatable.")
    ] = None,
    probe: Annotated[
        list[Path] | None, Option(metavar="INPUT.npy", help="A self-test input, one per input.")
    ] = None,
    tolerance: Annotated[float | None, Option(min=0, help=_TOLERANCE)] = None,
    graph: Annotated[Path | None, Option(help="The graph of a .wof or weights-only MODEL.")] = None,
    like: Annotated[
        Path | None, Option(help="Start from this blob's options, keys, files and probe input.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Pack a model into a blob, and write its manifest beside it.

    Example: blobtool pack model.tflite -o model.blob --meta threshold=0.8 --attach labels.txt
    """
    from blobtool.blob import PackOptions, load_blob, make_probe, manifest_of, pack, settings
    from blobtool.blob.loading import load_source
    from blobtool.layouts import parse_choices

    if tolerance is not None and not probe:
        raise typer.BadParameter("it needs --probe.", param_hint="--tolerance")
    if raw and (weights_only or layout or probe or graph or sector or align):
        raise typer.BadParameter("it goes only with keys and files.", param_hint="--raw")
    earlier = load_blob(like) if like else None
    source, own = load_source(model, graph, raw or bool(earlier and earlier.options.raw))
    earlier = earlier or own
    layouts = tuple(parse_choices(",".join(layout)).items()) if layout else None
    given: dict[str, Any] = {"align": align, "sector": sector, "layouts": layouts}
    given |= {"weights_only": weights_only or None, "raw": raw or None}
    options = replace(
        earlier.options if earlier else PackOptions(),
        **{name: value for name, value in given.items() if value is not None},
    )
    keys = settings.read_key_file(meta_file) if meta_file else {}
    keys |= settings.parse_keys(meta or [], warn)
    files = settings.read_attachments(attach or [])
    test = own.probe if own else None
    if probe:
        arrays = [settings.read_array(path) for path in probe]
        test = make_probe(pack(source, PackOptions()).data, arrays, tolerance)
    elif like and earlier and earlier.probe:
        test = earlier.probe.for_model(pack(source, PackOptions()).data)
    if earlier:
        keys, files = {**earlier.keys, **keys}, {**earlier.attachments, **files}
    blob = pack(source, options, keys=keys, attachments=files, probe=test)
    manifest = manifest_of(blob).model_dump_json(indent=2) + "\n"
    written = _write(blob, source, manifest, output, model)
    _warn_of_idle_options(blob, options)
    print(manifest if json else _summary(blob, written), end="")


def _write(blob: "Blob", source: bytes, manifest: str, output: Path, model: Path) -> list[Path]:
    from blobtool.blob import weightless_graph
    from blobtool.model import model_format

    if output.is_dir() or str(output) == "-":
        raise BlobtoolError(f"cannot write a blob to {output}. Give a file's name after -o.")
    files = {output: blob.data}
    if output.is_file() or not output.exists():
        stem = output.name.removesuffix(".blob") if output.suffix == ".blob" else output.stem
        files[output.with_name(f"{stem}.manifest.json")] = manifest.encode()
        if blob.options.weights_only and model_format(source):
            files[output.with_name(f"{stem}.graph.{blob.format}")] = weightless_graph(source)
    for path in list(files)[1:]:
        if path.resolve() == model.resolve():
            raise BlobtoolError(f"{path} would be overwritten. Give another name after -o.")
    write_files(files)
    return list(files)


def _warn_of_idle_options(blob: "Blob", options: "PackOptions") -> None:
    if options.sector and not blob.trainable:
        warn("--sector has no effect: no tensor is trainable. See `blobtool train-config`.")
    used = {tensor.layout for tensor in blob.table}
    for tag in sorted({tag for _, tag in options.layouts} - used):
        warn(f"the model has no weights that the layout {tag} applies to.")


def _summary(blob: "Blob", written: list[Path]) -> str:
    content = "raw" if blob.options.raw else f"{len(blob.table)} tensors"
    lines = [f"{written[0]}: {len(blob.data):,} bytes, {content}", f"sha256 {blob.sha256}"]
    lines += [f"also wrote {path}" for path in written[1:]]
    return "".join(printable(line) + "\n" for line in lines)
