"""`blobtool inspect`: what is in a model, a blob, a patch or a release."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from blobtool.cli.output import JsonFlag, print_json, printable

_Report = tuple[object, Iterable[str]]
"""As JSON, and as lines of text."""


def command(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A model, blob, patch, release or update.")
    ],
    json: JsonFlag = False,
) -> None:
    """Show what is in a model, blob, patch or release. A model is shown as its blob would be.

    Example: blobtool inspect model.blob
    """
    from blobtool.blob import is_blob
    from blobtool.blob.inputs import read_input
    from blobtool.blob.loading import naming
    from blobtool.formats import format_of

    data = read_input(file)
    with naming(file):
        report = None if format_of(data) or is_blob(data) else _patch(data) or _release(data)
        document, lines = report or _model(data)
    if json:
        print_json(document)
    else:
        print("\n".join(map(printable, lines)))


def _model(data: bytes) -> _Report:
    from blobtool.blob import as_blob, manifest_of
    from blobtool.blob.report import manifest_lines

    manifest = manifest_of(as_blob(data))
    return manifest.model_dump(mode="json"), manifest_lines(manifest)


def _patch(data: bytes) -> _Report | None:
    from blobtool.blob.report import document_lines
    from blobtool.delta import describe_patch, is_patch

    if not is_patch(data):
        return None
    document = describe_patch(data)
    return document, document_lines(document)


def _release(data: bytes) -> _Report | None:
    """A release, or an update: a release and then its patch."""
    from blobtool.release import Release, is_release, release_size
    from blobtool.release.release import describe

    if not is_release(data):
        return None
    release = Release.parse(data)
    lines = [*describe(release), "The signature was not checked. `blobtool verify` does that."]
    if patch := _patch(data[release_size(data) :]):
        return {**release.to_json(), "patch": patch[0]}, [*lines, "", *patch[1]]
    return release.to_json(), lines
