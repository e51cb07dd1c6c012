"""`blobtool import-checkpoint`: weights that a runtime saved, as a version."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from blobtool.cli.commands import _training as shared
from blobtool.cli.output import JsonFlag

_KINDS = {
    "onert-micro": "an onert-micro checkpoint",
    "onert": "an onert checkpoint",
    "wof": "a .wof",
    "model": "a trained model",
}


def command(
    base: Annotated[Path, Argument(help="The model or blob that was trained.")],
    checkpoint: Annotated[
        Path, Argument(help="A checkpoint of onert or onert-micro, a .wof, or the trained model.")
    ],
    output: shared.Output,
    as_json: JsonFlag = False,
) -> None:
    """Put trained weights into the model that they came from, which gives a new version.

    onert's checkpoints tell tensors apart only by size. If two trained tensors have the same size,
    import the model that onert's train_export_circle writes instead.

    Example: blobtool import-checkpoint v1.circle device.ckpt -o trained.blob
    """
    from blobtool.blob import load_blob

    shared.require_apart([output], [base, checkpoint])
    old = load_blob(base)
    child, trained, doubts = shared.load_child(old, checkpoint)
    facts = shared.write_version(output, child)
    facts |= {"base": old.sha256, "kind": trained.kind}
    facts |= {"steps": trained.steps, "epochs": trained.epochs}
    how = f"from {_KINDS[trained.kind]}" + (f" at step {trained.steps:,}" if trained.steps else "")
    shared.report_version(facts, shared.changed_tensors(old, child), how, doubts, as_json)
