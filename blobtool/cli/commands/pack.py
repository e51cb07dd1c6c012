"""`blobtool pack`: a model becomes a blob and its manifest."""

from collections.abc import Mapping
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
    from blobtool.blob import Blob, PackOptions, Probe
    from blobtool.blob.keys import Value

_MODEL = (
    "A .tflite, .circle, .onnx, .pte or .ptd, also as a C array, nnpackage, zip or gzip. "
    "- is standard input."
)
_LAYOUT = (
    "With --weights-only, reorder the weights: utensor, cmsis-nn (the model's own order), a oneDNN "
    "tag such as hwio, or KIND=TAG for one of conv, depthwise, fc and transpose-conv. Repeatable."
)
_WEIGHTS_ONLY = (
    "Leave the graph out, and write it beside the blob as NAME.graph.tflite or NAME.graph.circle."
)
_META_FILE = (
    "A JSON object of keys, which --meta overrides. "
    "An ESPHome manifest's tensor_arena_size counts as the key `arena`."
)
_SECTOR = "Give a circle+'s trainable tensors their own flash sectors of this size, such as 4096."
_TOLERANCE = (
    "How far the probe's output may be off. Default: 3 steps for 8 bits, 256 for int16, and 0 for "
    "other integers. For floats it is 0.001, times the expected value's size if that is over 1."
)


def command(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help=_MODEL)],
    output: Annotated[Path, Option("--output", "-o", help="The blob to write.")],
    align: Annotated[
        int | None, Option(parser=parse_size, metavar="N", help="Tensor alignment. Default: 16.")
    ] = None,
    weights_only: Annotated[bool, Option("--weights-only", help=_WEIGHTS_ONLY)] = False,
    raw: Annotated[bool, Option("--raw", help="Take a file of any format as it is.")] = False,
    layout: Annotated[list[str] | None, Option(metavar="TAG", help=_LAYOUT)] = None,
    sector: Annotated[int | None, Option(parser=parse_size, metavar="N", help=_SECTOR)] = None,
    meta: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="A typed key. Repeatable.")
    ] = None,
    meta_file: Annotated[Path | None, Option(help=_META_FILE)] = None,
    attach: Annotated[
        list[str] | None, Option(metavar="[NAME=]FILE", help="A file to carry. Repeatable.")
    ] = None,
    probe: Annotated[
        list[Path] | None, Option(metavar="INPUT.npy", help="A self-test input, one per input.")
    ] = None,
    tolerance: Annotated[float | None, Option(help=_TOLERANCE)] = None,
    graph: Annotated[Path | None, Option(help="The graph of a .wof or weights-only MODEL.")] = None,
    like: Annotated[
        Path | None, Option(help="Start from this blob's options, keys, files and probe input.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Pack a model into a blob, and write its manifest beside it.

    The content decides the format, never the file's name. The manifest is what `inspect --json`
    prints, and no command reads it.

    A model may have up to 2 GiB, 65,535 subgraphs, and 500,000 each of tensors, operators and
    buffers. A tensor may have 64 dimensions. Archives may hold 256 MiB in 10,000 members, nested 4
    deep. A blob takes 4,096 keys and files, with names of 255 bytes and values nested 32 deep.

    Example: blobtool pack model.tflite -o model.blob --meta threshold=0.8 --attach labels.txt
    """
    from blobtool.blob import load_blob, manifest_of, pack, settings
    from blobtool.blob.loading import load_source, naming

    if tolerance is not None and not probe:
        raise typer.BadParameter("it needs --probe.", param_hint="--tolerance")
    if raw and probe:
        raise typer.BadParameter("a raw file cannot be run.", param_hint="--probe")
    template = load_blob(like) if like else None
    source, own = load_source(model, graph, raw or bool(template and template.options.raw))
    earlier = template or own
    forms = {"weights_only": weights_only or None, "raw": raw or None}
    options = _options(earlier, layout, align=align, sector=sector, **forms)
    typed = settings.read_keys(meta_file, meta or [], warn)
    files = dict(earlier.attachments if earlier else {}) | settings.read_attachments(attach or [])
    test = _probe(source, probe, tolerance, template) or (own.probe if own else None)
    with naming(model):
        keys = _inherited_keys(source, template, typed) if template else own.keys if own else {}
        blob = pack(source, options, keys={**keys, **typed}, attachments=files, probe=test)
    manifest = manifest_of(blob).model_dump_json(indent=2) + "\n"
    results = _results(blob, source, manifest, output)
    # Adding a key to a blob in place loses nothing.
    write_files(results, in_place=[output] if own else [])
    _warn_of_surprises(blob)
    print(manifest if json else _summary(blob, list(results)), end="")


def _inherited_keys(
    source: bytes, template: "Blob", typed: dict[str, "Value"]
) -> Mapping[str, "Value"]:
    from blobtool.blob.keys import measured_arena
    from blobtool.blob.packing import successor_keys

    is_measured_again = measured_arena(typed) is not None
    return successor_keys(source, template, (lambda message: None) if is_measured_again else warn)


def _options(earlier: "Blob | None", layout: list[str] | None, **given: Any) -> "PackOptions":
    """What was typed, over what an earlier blob has."""
    from blobtool.blob import PackOptions
    from blobtool.layouts import parse_choices

    chosen = {name: value for name, value in given.items() if value is not None}
    try:
        if layout:
            chosen["layouts"] = tuple(parse_choices(",".join(layout)).items())
        return replace(earlier.options if earlier else PackOptions(), **chosen)
    except BlobtoolError as error:
        raise typer.BadParameter(printable(str(error))) from None


def _probe(
    source: bytes, inputs: list[Path] | None, tolerance: float | None, template: "Blob | None"
) -> "Probe | None":
    from blobtool.blob import make_probe
    from blobtool.blob.packing import runnable
    from blobtool.blob.settings import read_array

    if inputs:
        return make_probe(
            runnable(source), [read_array(path) for path in inputs], tolerance, warn=warn
        )
    if template and template.probe:
        return template.probe.for_model(runnable(source), warn=warn)
    return None


def _results(blob: "Blob", source: bytes, manifest: str, output: Path) -> dict[Path, bytes]:
    from blobtool.blob import weightless_graph
    from blobtool.model import model_format

    if output.is_dir() or str(output) == "-":
        raise BlobtoolError(f"cannot write a blob to {output}. Give a file's name after -o.")
    files = {output: blob.data}
    if output.is_file() or not output.exists():  # Nothing goes beside a pipe or a device.
        stem = output.stem if output.suffix[1:].isalpha() else output.name
        files[output.with_name(f"{stem}.manifest.json")] = manifest.encode()
        if blob.options.weights_only and model_format(source):
            files[output.with_name(f"{stem}.graph.{blob.format}")] = weightless_graph(source)
    return files


def _warn_of_surprises(blob: "Blob") -> None:
    from blobtool.model.roles import lacking_data

    if blob.model and (lacking := lacking_data(blob.model)):
        warn(
            f"tensor {lacking[0].index} ({lacking[0].name}) has no data. If this is the graph of a "
            ".wof, give that instead, and this file as --graph."
        )
    if blob.graph and blob.graph.external:
        warn(
            f"the weights are not in this file ({blob.graph.external[0]} is one). Ship its .ptd "
            "too, as a blob in a partition of its own."
        )
    if blob.measured_arena is None and any(
        b'"tensor_arena_size"' in f for f in blob.attachments.values()
    ):
        warn("an attached file's tensor_arena_size does not count. Give the file as --meta-file.")
    if blob.options.sector and not blob.trainable:
        warn("--sector has no effect: no tensor is trainable. See `blobtool train-config`.")
    used = {tensor.layout for tensor in blob.table}
    for tag in sorted({tag for _, tag in blob.options.layouts} - used):
        warn(f"the model has no weights that the layout {tag} applies to.")


def _summary(blob: "Blob", written: list[Path]) -> str:
    content = "raw" if blob.options.raw else f"{len(blob.table)} tensors"
    lines = [f"{written[0]}: {len(blob.data):,} bytes, {content}", f"sha256 {blob.sha256}"]
    lines += [f"also wrote {path}" for path in written[1:]]
    return "".join(printable(line) + "\n" for line in lines)
