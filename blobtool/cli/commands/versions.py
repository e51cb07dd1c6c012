from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from blobtool import values
from blobtool.cli.output import warn
from blobtool.cli.remote import Answer, Limit, group, remote
from blobtool.cli.tables import facts, listing, short, table
from blobtool.files import write_file

if TYPE_CHECKING:
    from blobtool.api.registry import Version
    from blobtool.client import Client

app = group(
    "List, compare, download and retire the service's versions.", "blobtool versions list kws"
)

REF = "A number, a label, a hash or its first 8 digits, `latest`, or `fleet`: the most run."
Model = Annotated[str, typer.Argument(metavar="MODEL", help="The model's name in the service.")]
Ref = Annotated[str, typer.Argument(metavar="VERSION", help=REF)]
Label = Annotated[str | None, typer.Option(help="A name for the version, such as 2.0.")]
Variant = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which build of the version, such as npu.")
]
Notes = Annotated[str | None, typer.Option(help="What is new in it.")]
Metric = Annotated[
    list[str] | None, typer.Option(metavar="NAME=NUMBER", help="Such as accuracy=0.93. Repeatable.")
]


@app.command("list")
@remote
def list_versions(
    client: "Client",
    model: Model,
    parent: Annotated[str | None, typer.Option(metavar="VERSION", help="Its children.")] = None,
    origin: Annotated[
        Literal["upload", "device", "merge"] | None, typer.Option(help="Where they came from.")
    ] = None,
    limit: Limit = 100,
) -> Answer:
    """List a model's versions, newest first.

    Example: blobtool versions list kws --origin device
    """

    def row(v: "Version") -> list[object]:
        about = v.variant and f"{v.variant} build", v.device and f"from {v.device}"
        remarks = ", ".join(filter(None, [*about, "retired" * v.retired]))
        metrics = {name: f"{value:.5g}" for name, value in v.metrics.items()}
        return [v.number, short(v.sha256), v.label, v.size, v.created_at, metrics, remarks]

    found = client.versions.list(model, parent=parent, origin=origin)
    headings = "number, hash, label, bytes, added, metrics, remarks"
    return listing(found, headings, row, "There is no such version.", limit)


@app.command()
@remote
def show(
    client: "Client", model: Model, version: Ref = "latest", variant: Variant = None
) -> Answer:
    """Show all that is known of a version.

    Example: blobtool versions show kws 2.0
    """
    found = client.versions.get(model, version, variant=variant)
    return Answer(found, facts(found.model_dump() | {"retired": "yes" * found.retired}))


@app.command()
@remote
def edit(
    client: "Client",
    model: Model,
    version: Ref,
    label: Label = None,
    notes: Notes = None,
    metric: Metric = None,
    variant: Variant = None,
) -> Answer:
    """Change a version's label or notes, or add metrics. Its bytes never change.

    Example: blobtool versions edit kws 2 --label 2.0 --metric field_accuracy=0.91
    """
    from blobtool.api.registry import VersionChange, VersionNotes

    if label is None and notes is None and not metric:
        raise typer.BadParameter("give --label, --notes or --metric.")
    added, found = values.metrics(metric), client.versions.get(model, version, variant=variant)
    metrics, was = found.metrics | added if added else None, VersionNotes(metrics=found.metrics)
    change = VersionChange(label=label, notes=notes, metrics=metrics, was=was)
    return announced(client.versions.change(model, found.sha256, change))


@app.command()
@remote
def retire(
    client: "Client",
    model: Model,
    version: Ref,
    undo: Annotated[bool, typer.Option("--undo", help="Bring it back into use.")] = False,
) -> Answer:
    """Stop offering a version and all its builds. `gc` removes it once no device needs it.

    Example: blobtool versions retire kws 1
    """
    from blobtool.api.registry import VersionChange

    changed = client.versions.change(model, version, VersionChange(retired=not undo))
    state = "retired" if changed.retired else "in use again"
    return Answer(changed, [f"Version {changed.number} of {model} is {state}."])


@app.command()
@remote
def download(
    client: "Client",
    model: Model,
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    version: Ref = "latest",
    base: Annotated[
        str | None, typer.Option(metavar="VERSION", help="Get the patch from this version.")
    ] = None,
    variant: Variant = None,
    codec: Annotated[int, typer.Option(min=1, help="The highest that the device decodes.")] = 1,
) -> Answer:
    """Download a version's blob, or the patch to it.

    Example: blobtool versions download kws 2.0 -o kws.blob
    """
    versions = client.versions
    found = versions.get(model, version, variant=variant)
    old = versions.get(model, base, variant=variant).sha256 if base else None
    data = versions.patch(old, found.sha256, codec=codec) if old else versions.blob(found.sha256)
    write_file(output, data)
    document = {"sha256": found.sha256, "base": old, "size": len(data), "output": str(output)}
    return Answer(document, [f"Wrote {output}: {len(data):,} bytes."])


@app.command()
@remote
def compare(
    client: "Client",
    model: Model,
    old: Annotated[str, typer.Argument(metavar="OLD", help=REF)],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Likewise.")] = "latest",
) -> Answer:
    """Compare two versions layer by layer.

    Example: blobtool versions compare kws 1 2
    """
    found = client.versions.compare(model, old, new)
    for warning in found.warnings:
        warn(warning)
    return Answer(found, _comparison_lines(found.comparison))


@app.command()
@remote
def merge(
    client: "Client",
    model: Model,
    base: Annotated[str, typer.Argument(metavar="BASE", help="The version that devices trained.")],
    children: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CHILD]...", help="By default, the newest from each device."),
    ] = None,
    method: Annotated[
        Literal["mean", "median"], typer.Option(help="The mean weighs by samples.")
    ] = "mean",
    label: Label = None,
    notes: Notes = None,
) -> Answer:
    """Average the weights that devices have trained into a new version.

    Example: blobtool versions merge kws 2.0 --label 2.1
    """
    from blobtool.api.registry import Merge

    wanted = Merge(
        base=base, children=children or [], method=method, label=label, notes=notes or ""
    )
    return announced(client.versions.merge(model, wanted))


def announced(version: "Version") -> Answer:
    for warning in version.warnings + ["this version is retired."] * version.retired:
        warn(warning)
    label = f" ({version.label})" if version.label else ""
    build = f", build {version.variant}" if version.variant else ""
    name = f"Version {version.number}{label} of {version.model}{build}"
    return Answer(version, [f"{name}: {version.sha256}, {version.size:,} bytes"])


def _comparison_lines(comparison: dict[str, Any]) -> Iterator[str]:
    def row(layer: dict[str, Any]) -> list[object]:
        shares = layer["changed_share"], layer["relative_change"]
        moved = [None if share is None else f"{share:.1%}" for share in shares]
        about = [layer[key] for key in ("layer", "operator", "status")]
        return [*about, *moved, layer["size"], layer["patch_bytes"]]

    headings = "op, layer, status, differ, moved by, bytes, in patch"
    yield from table(headings, map(row, comparison["layers"]))
    yield ""
    yield from (f"Key {key['name']} {key['change']}" for key in comparison["keys"])
    yield f"Patch: {comparison['size']:,} bytes, {comparison['share']:.1%} of the new blob"
    if comparison["advice"]:
        yield f"Advice: {comparison['advice']}"
