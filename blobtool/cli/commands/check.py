"""`blobtool check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from blobtool.cli.output import JsonFlag, print_json, printable

if TYPE_CHECKING:
    from blobtool.blob import Blob
    from blobtool.check import CheckReport
    from blobtool.check.findings import Arena
    from blobtool.model import Model


def command(
    file: Annotated[Path, typer.Argument(help="A model or a blob.")],
    target: Annotated[
        str | None,
        typer.Option(
            help="onert, onert-micro or tflite-micro; or a file: a TOML profile, "
            "a KernelsToBuild.lst, or the source with the resolver's Add calls."
        ),
    ] = None,
    against: Annotated[
        Path | None,
        typer.Option(metavar="OLD", help="Also report what would break an application of OLD."),
    ] = None,
    graph: Annotated[
        Path | None, typer.Option(help="The graph that a weights-only blob or a .wof goes with.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Say whether a target can run a model. Exits 1 on an error, and 0 on warnings alone.

    --json gives ok, target, sha256, size, arena and findings. A finding has severity, code, message
    and advice. Where they apply, it also has operator, places (each a subgraph and an operator's
    index), tensor, found and expected.

    Example: blobtool check v2.tflite --target tflite-micro --against v1.tflite
    """
    from blobtool.blob import load_blob
    from blobtool.check import check, load_target

    if target is None and against is None:
        raise typer.BadParameter("give --target, such as tflite-micro, or --against OLD.")
    chosen = None if target is None else load_target(target)
    old = load_blob(against) if against else None
    blob, model = _load(file, graph, old)
    report = check(blob, chosen, old, model, measure=True)
    if json:
        print_json(report.to_json() | {"sha256": blob.sha256, "size": len(blob.data)})
    else:
        _show(report, file)
    if not report.ok:
        raise typer.Exit(1)


def _load(file: Path, graph: Path | None, old: "Blob | None") -> "tuple[Blob, Model | None]":
    """The blob, and its model wherever that is known, although the blob may hold only weights."""
    from blobtool.blob import as_blob
    from blobtool.blob.loading import load_source, naming
    from blobtool.model import read_model

    source, own = load_source(file, graph, bool(old and old.options.raw))
    with naming(file):
        blob = own or as_blob(source, old)
        is_known = blob.options.weights_only and (graph or not own)
        return blob, read_model(source) if is_known else blob.model


def _show(report: "CheckReport", file: Path) -> None:
    for finding in report.findings:
        print(printable(f"{finding.severity}: {finding}"))
    if report.arena and report.arena.estimate:
        print(_arena_line(report.arena))
    counts = {"error": len(report.errors), "warning": len(report.warnings)}
    found = [f"{count} {word}{'s' * (count > 1)}" for word, count in counts.items() if count]
    where = f" on {report.target}" if report.target else ""
    print(printable(f"{file}{where}: {', '.join(found) or 'no problems found'}"))


def _arena_line(arena: "Arena") -> str:
    line = f"arena: at least {arena.least:,} bytes, about {arena.estimate:,} on a 32-bit device"
    return f"{line}, {arena.measured:,} measured on this computer" if arena.measured else line
