"""`blobtool export`: its options, and which of them go with which format."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import BadParameter, Option

from blobtool.cli.output import ForceFlag, JsonFlag, print_json, printable, warn
from blobtool.files import write_files
from blobtool.text import parse_size


class ExportFormat(StrEnum):
    WOF = "wof"
    CHECKPOINT = "checkpoint"
    C_HEADER = "c-header"
    UTENSOR = "utensor"
    TFLITE_MICRO = "tflite-micro"
    HEX = "hex"
    SREC = "srec"
    UF2 = "uf2"
    BIN = "bin"
    UPDATE = "update"


_SUFFIXES = {f".{format}": format for format in ExportFormat} | {
    ".ckpt": ExportFormat.CHECKPOINT,
    ".h": ExportFormat.C_HEADER,
    ".hpp": ExportFormat.UTENSOR,
    **dict.fromkeys((".s19", ".s37", ".mot"), ExportFormat.SREC),
}
_SPELLINGS = {"since": "--since/--base", "ops": "--ops/--by_id", "sector": "--sector/--sector-size"}
_RELEASE = {"release", "key", "product", "partition", "sequence"}
_FACTORY = {"state_address", "state_size", "slot_size"}
_IMAGE = {"address", "since", "sector", "factory", "erased", *_FACTORY, *_RELEASE}
_OPTIONS = {
    ExportFormat.WOF: {"ops", "since", "graph"},
    ExportFormat.CHECKPOINT: {"ops", "graph"},
    ExportFormat.C_HEADER: {"name"},
    ExportFormat.UTENSOR: {"name"},
    ExportFormat.TFLITE_MICRO: {"name", "operators", "arena"},
    ExportFormat.HEX: _IMAGE,
    ExportFormat.SREC: _IMAGE,
    ExportFormat.UF2: _IMAGE | {"family"},
    ExportFormat.BIN: _IMAGE - {"since", "sector"},
    ExportFormat.UPDATE: {"since", "spare", "window", "codec", "encrypt", *_RELEASE},
}


def _parse_size(text: str) -> int:
    try:
        return parse_size(text)
    except ValueError as error:
        raise BadParameter(str(error)) from error


def _parse_address(text: str) -> int:
    address = _parse_size(text)
    if text.isdigit() and text.endswith("000") and address % 4096:
        raise BadParameter(f"{text} looks hexadecimal. Write 0x{text}, or else {address:#x}.")
    return address


def _address(help: str) -> Any:
    return Option(parser=_parse_address, metavar="ADDRESS", help=help)


def _size(help: str, *names: str) -> Any:
    return Option(*names, parser=_parse_size, metavar="N", help=help)


def command(
    file: Annotated[Path, typer.Argument(help="A model or a blob.")],
    output: Annotated[Path, Option("--output", "-o", help="The file to write.")],
    format: Annotated[
        ExportFormat | None,
        Option(
            case_sensitive=False,
            help="By default, the output's extension. That is the format's name, or .h for "
            "c-header, .hpp for utensor, .ckpt for checkpoint, or .s19, .s37 or .mot for srec.",
        ),
    ] = None,
    since: Annotated[
        Path | None,
        Option(
            "--since",
            "--base",
            metavar="OLD",
            help="What the device has. Images hold only changed sectors, an update is a delta, "
            "and a .wof is checked against OLD's graph.",
        ),
    ] = None,
    ops: Annotated[
        str | None,
        Option("--ops", "--by_id", help="wof, checkpoint: like 1-5,7 or last2 or trainable."),
    ] = None,
    graph: Annotated[Path | None, Option(help="The graph of a weights-only FILE.")] = None,
    name: Annotated[
        str | None, Option(help="Headers: the start of every name. By default, the output's.")
    ] = None,
    operators: Annotated[
        str | None, Option(help="tflite-micro: further operators for later models, like ADD,MEAN.")
    ] = None,
    arena: Annotated[int | None, _size("tflite-micro: the arena, if not the estimate.")] = None,
    address: Annotated[int | None, _address("Images: the blob's address, like 0x90000000.")] = None,
    sector: Annotated[
        int | None,
        _size(
            "Images: the erase size, for --since or an unknown UF2 family.",
            "--sector",
            "--sector-size",
        ),
    ] = None,
    family: Annotated[str | None, Option(help="uf2: the board's family, by name or id.")] = None,
    factory: Annotated[
        bool, Option("--factory", help="Images: a partition with the model already active.")
    ] = False,
    slot_size: Annotated[int | None, _size("Factory: the size of the slot at --address.")] = None,
    state_address: Annotated[int | None, _address("Factory: where the state area is.")] = None,
    state_size: Annotated[int | None, _size("Factory: the state area's size.")] = None,
    erased: Annotated[int | None, _size("Images: an erased byte, if not 0xff.")] = None,
    release: Annotated[
        Path | None, Option(help="Update, factory: a release from `blobtool sign`.")
    ] = None,
    key: Annotated[
        Path | None, Option(help="Or sign one here. Without a key it is unsigned.")
    ] = None,
    product: Annotated[str | None, Option(help="Its product.")] = None,
    partition: Annotated[str | None, Option(help="Its partition, if not `model`.")] = None,
    sequence: Annotated[
        int | None, Option(min=0, max=2**32 - 1, help="Its sequence number.")
    ] = None,
    window: Annotated[int | None, _size("Update: a one-slot device's window.")] = None,
    spare: Annotated[
        Path | None, Option(help="Update: the blob in the slot that it overwrites, to save erases.")
    ] = None,
    codec: Annotated[
        int | None,
        Option(min=1, max=2, help="Update: 2 is smaller for Ethos-U models, if the device has it."),
    ] = None,
    encrypt: Annotated[
        Path | None, Option(metavar="NAME.key", help="Update: encrypt it for this key.")
    ] = None,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Write a model in the form that firmware, a debug probe or a factory line takes.

    --json gives format, files, warnings, forced, and the blob's sha256 and size. Depending on the
    format, it adds tensors, operators, arena, segments, release, kind and base.

    Example: blobtool export model.tflite --format hex --address 0x90000000 -o model.hex
    """
    values = {k: v for k, v in locals().items() if k not in ("format", "as_json")}
    format = format or _SUFFIXES.get(output.suffix.lower())
    if format is None:
        raise BadParameter(f"give --format: {', '.join(ExportFormat)}.")
    given = {option for option, value in values.items() if value is not None and value is not False}
    _check_usage(format, given - {"file", "output", "force"})

    from blobtool.cli.commands._export_formats import ExportOptions, export

    result = export(format, ExportOptions(**values))
    write_files(result.files)
    for warning in result.warnings:
        warn(warning)
    files = [{"path": str(path), "size": len(data)} for path, data in result.files.items()]
    if as_json:
        print_json({"format": format, "files": files, "warnings": result.warnings} | result.facts)
    else:
        written = " and ".join(f"{file['path']} ({file['size']:,} bytes)" for file in files)
        print(printable(f"Wrote {written}: {result.summary}."))


def _check_usage(format: ExportFormat, given: set[str]) -> None:
    def refuse(options: set[str], message: str) -> None:
        if options:
            flags = sorted(_SPELLINGS.get(o, f"--{o.replace('_', '-')}") for o in options)
            raise BadParameter(message.format(", ".join(flags)))

    refuse(given - _OPTIONS[format], f"--format {format} does not take {{}}.")
    if "address" in _OPTIONS[format]:
        if format != ExportFormat.BIN or "factory" in given:
            refuse({"address"} - given, "give {}: where the blob goes in flash, like 0x90000000.")
        if "factory" in given:
            refuse(_FACTORY - given, "a factory image needs {}, as in the firmware's partition.")
            refuse(given & {"since"}, "a factory image is whole, so drop {}.")
        else:
            refuse(given & (_FACTORY | _RELEASE), "add --factory, or drop {}.")
        if "family" not in given and given & {"since", "sector"}:
            refuse({"since", "sector"} - given, "to write only changed sectors, also give {}.")
    if "release" in given:
        refuse(given & _RELEASE - {"release"}, "the release is already made, so drop {}.")
    elif format == ExportFormat.UPDATE or "factory" in given:
        needed = {"product", "sequence"} if "key" in given else {"product"}
        refuse(needed - given, "give {} for the release, or one that is made: --release FILE.")
