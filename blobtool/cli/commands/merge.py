"""`blobtool merge`: one version from several devices' training."""

import re
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

from blobtool.cli.commands import _training as shared
from blobtool.cli.output import JsonFlag


def command(
    base: Annotated[Path, Argument(help="The model or blob that they all trained.")],
    children: Annotated[list[Path], Argument(help="Their blobs, models, checkpoints or .wofs.")],
    output: shared.Output,
    samples: Annotated[
        list[str] | None,
        Option(metavar="N,N,...", help="How many samples each saw. By default they count alike."),
    ] = None,
    method: Annotated[
        Literal["mean", "median"],
        Option(case_sensitive=False, help="The median withstands a few devices that went wrong."),
    ] = "mean",
    as_json: JsonFlag = False,
) -> None:
    """Average the weights that several devices trained from one base.

    Example: blobtool merge v1.circle a.ckpt b.ckpt c.ckpt --samples 400,250,900 -o v2.blob
    """
    from blobtool.blob import load_blob
    from blobtool.training import merge

    counts = _counts(samples, len(children)) if samples else None
    if counts and method == "median":
        raise BadParameter("the median counts every device alike. Drop --samples.")
    shared.require_apart([output], [base, *children])
    old = load_blob(base)
    loaded = [shared.load_child(old, path) for path in children]
    blobs = [child for child, _, _ in loaded]
    warnings = [doubt for _, _, doubts in loaded for doubt in doubts]
    if len(set(blobs)) < len(blobs):
        warnings.append("some of these hold the same weights, which then count more than once.")
    merged = merge(old, blobs, counts, method)
    facts = shared.write_version(output, merged) | {"base": old.sha256, "method": method}
    facts |= {"children": [blob.sha256 for blob in blobs], "samples": counts}
    how = f"the {method} of {len(blobs)}" + (", weighted by samples" if counts else "")
    shared.report_version(facts, shared.changed_tensors(old, merged), how, warnings, as_json)


def _counts(texts: list[str], wanted: int) -> list[int]:
    words = re.findall(r"[^,;\s]+", " ".join(texts))
    if len(words) != wanted or not all(re.fullmatch(r"[0-9]{1,15}", word) for word in words):
        raise BadParameter(f"give --samples {wanted} whole numbers, one for each file: 400,1200.")
    return list(map(int, words))
