"""`blobtool rebase`: one device's trained layers on a newer base."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from blobtool.cli.commands import _training as shared
from blobtool.cli.output import JsonFlag


def command(
    old: Annotated[Path, Argument(help="The base that the device trained.")],
    trained: Annotated[Path, Argument(help="Its blob, model, checkpoint or .wof.")],
    new: Annotated[Path, Argument(help="The base to carry its layers to.")],
    output: shared.Output,
    add: Annotated[
        bool, Option("--add", help="Add what training changed, rather than replace the layers.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Carry the layers that a device trained from its base to a new one.

    Example: blobtool rebase v1.circle device.ckpt v2.circle -o device-v2.blob
    """
    from blobtool.blob import load_blob
    from blobtool.training import rebase

    shared.require_apart([output], [old, trained, new])
    before = load_blob(old)
    child, _, doubts = shared.load_child(before, trained)
    after = load_blob(new, before)
    blob, tensors, warnings = rebase(before, child, after, add=add)
    facts = shared.write_version(output, blob) | {"base": after.sha256}
    how = f"{new} with {'the training added' if add else 'the trained layers'}"
    shared.report_version(facts, tensors, how, doubts + warnings, as_json)
