"""`blobtool diff`: the patch between two versions, and what it consists of."""

from pathlib import Path
from typing import Annotated

import typer

from blobtool.cli.output import JsonFlag, print_json, printable, warn
from blobtool.files import write_files
from blobtool.text import parse_size


def command(
    old: Annotated[Path, typer.Argument(help="The version that devices have.")],
    new: Annotated[Path | None, typer.Argument(help="The version that they should get.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The patch to write.")
    ] = None,
    full: Annotated[
        bool, typer.Option("--full", help="Give one version, and get its image that needs no base.")
    ] = False,
    window: Annotated[
        str | None,
        typer.Option(metavar="BYTES", help="For a device with one slot: the window it reports."),
    ] = None,
    codec: Annotated[
        int,
        typer.Option(min=1, max=2, help="The devices' highest codec. 2 is for Ethos-U models."),
    ] = 1,
    raw: Annotated[bool, typer.Option("--raw", help="Treat the files as plain bytes.")] = False,
    link: Annotated[
        str, typer.Option(metavar="SPEED", help="A baud rate, or such as 250kbit/s or 2kB/s.")
    ] = "115200",
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Draw the report as .png, .svg or .pdf. Needs blobtool[plot]."
        ),
    ] = None,
    every_layer: Annotated[bool, typer.Option("--all", help="List unchanged layers too.")] = False,
    json: JsonFlag = False,
) -> None:
    """Make the lossless patch from one model or blob to another, and say where its bytes go.

    A layer is `changed` after a fine-tune, `requantized` if only its scales are new, and
    `retrained` if its weights are unrelated to the old ones. It is `converted` if it has another
    type, and `reshaped` if it has another shape. Otherwise it is the `same`, or `added`. The time
    leaves out the link's framing and the erasing of flash.

    Example: blobtool diff v1.tflite v2.tflite -o update.patch
    """
    from blobtool.blob import PackOptions, load_blob
    from blobtool.delta import Profile
    from blobtool.delta.patch import load_pair
    from blobtool.explain import Link, compare
    from blobtool.explain.plot import draw, plot_format
    from blobtool.explain.text import report_lines, some

    if full == (new is not None):
        raise typer.BadParameter("give OLD and NEW, or --full and one version.")
    if output and plot and output.resolve() == plot.resolve():
        raise typer.BadParameter("the patch and the plot need different names.")
    try:
        speed, profile = Link.parse(link), Profile(codec, window=parse_size(window or "0"))
    except ValueError as error:
        raise typer.BadParameter(str(error)) from error
    kind = plot_format(plot) if plot else ""
    before, after = (
        load_pair(old, new, raw) if new else (None, load_blob(old, PackOptions(raw=raw)))
    )
    comparison = compare(before, after, profile)
    files = {output: comparison.patch} if output else {}
    write_files(files | ({plot: draw(comparison, kind)} if plot else {}))
    if json:
        print_json(comparison.to_json(speed))
    else:
        print("\n".join(map(printable, report_lines(comparison, speed, every_layer))))
    if comparison.frozen_changed:
        warn(f"tensors that were declared frozen have changed: {some(comparison.frozen_changed)}")
