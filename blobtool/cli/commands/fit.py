"""`blobtool fit`: a version near the trained one, whose patch is much smaller."""

from pathlib import Path
from typing import Annotated

import typer

from blobtool.cli.commands.eval import GraphOption, RuntimeOption, TaskOption, ThresholdOption
from blobtool.cli.output import JsonFlag, note, print_json, printable
from blobtool.errors import BlobtoolError
from blobtool.files import read_file, write_file
from blobtool.text import parse_size


def command(
    old: Annotated[Path, typer.Argument(help="The version that devices have.")],
    new: Annotated[Path, typer.Argument(help="The fine-tuned or retrained version.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The blob to write.")],
    budget: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="The largest patch: a share of NEW, as 5%, or as 8k."),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(
            "--eval", "--data", metavar="DATA.npz", help="Samples x, and perhaps labels y."
        ),
    ] = None,
    min_agreement: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE",
            help="Find the smallest patch that agrees so often in each class.",
        ),
    ] = None,
    overall: Annotated[
        bool,
        typer.Option(
            "--overall", help="Count all samples together, which can hide a rare class's loss."
        ),
    ] = False,
    task: TaskOption = None,
    threshold: ThresholdOption = None,
    tolerance: Annotated[
        str,
        typer.Option(
            metavar="SHARE",
            help="For regression: how far an output may be from NEW's and still agree, "
            "as a share of the outputs' spread.",
        ),
    ] = "10%",
    runtime: RuntimeOption = None,
    window: Annotated[
        str | None,
        typer.Option(metavar="BYTES", help="For a device with one slot: the window it reports."),
    ] = None,
    graph: GraphOption = None,
    json: JsonFlag = False,
) -> None:
    """Make a version near NEW whose patch from OLD is small. This is lossy, and `diff` never is.

    Two versions agree on a sample if their best class is the same, or if their scores are on the
    same side of the threshold. Other outputs agree within --tolerance. If the lossless patch fits
    the budget, the result is NEW itself.

    Example: blobtool fit v1.tflite v2.tflite --budget 5% --eval test.npz -o near.blob
    """
    from rich.console import Console

    from blobtool.delta import Profile
    from blobtool.delta.patch import load_pair
    from blobtool.evaluation.tasks import check_choices
    from blobtool.fit import Budget, fit
    from blobtool.fit.budget import parse_share
    from blobtool.fit.text import UNMEASURED, report_lines

    if budget is None and min_agreement is None:
        raise typer.BadParameter("give --budget, such as 5%, or --min-agreement.")
    if data is None and (overall or {min_agreement, task, threshold, runtime} != {None}):
        raise typer.BadParameter("the options about agreement need samples: give --eval.")
    if output.resolve() in (old.resolve(), new.resolve()):
        raise typer.BadParameter("the result is lossy, so it must not replace OLD or NEW.")
    try:
        limit = None if budget is None else Budget.parse(budget)
        least = None if min_agreement is None else parse_share(min_agreement)
        profile = Profile(window=parse_size(window or "0"))
        parse_share(tolerance)
        check_choices(task, threshold)
    except (ValueError, BlobtoolError) as error:
        raise typer.BadParameter(str(error)) from error
    with Console(stderr=True).status("Fitting") as status:
        fitted = fit(
            *load_pair(old, new),
            limit,
            data=data,
            min_agreement=least,
            by_class=not overall,
            task=task,
            threshold=threshold,
            tolerance=tolerance,
            profile=profile,
            graph=read_file(graph) if graph else None,
            runtime=runtime,
            progress=lambda size: status.update(f"Fitting: tried {size:,} bytes"),
        )
    write_file(output, fitted.blob.data)
    if not json:
        print(printable(f"Wrote {output}, version {fitted.blob.sha256[:12]}"))
        print("\n".join(map(printable, report_lines(fitted))))
        return
    print_json(fitted.to_json())
    if fitted.guide and not fitted.quality:
        note(UNMEASURED)
