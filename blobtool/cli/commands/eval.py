"""`blobtool eval`: how well a model does on labelled samples, and whether it got worse."""

from pathlib import Path
from typing import Annotated

import typer

from blobtool.cli.output import JsonFlag, print_json, printable
from blobtool.errors import BlobtoolError
from blobtool.files import read_file

TaskOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="What the output is: classes, scores, regression or anomaly. "
        "By default this is read from the model and the labels.",
    ),
]
ThresholdOption = Annotated[
    float | None,
    typer.Option(
        metavar="NUMBER",
        help="A score above this means yes. By default the blob's key `threshold`, "
        "or 0.5 after a sigmoid.",
    ),
]
RuntimeOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="What runs it: litert, tflite-micro, onert or onnx."),
]
GraphOption = Annotated[Path | None, typer.Option(help="The graph of weights-only blobs.")]


def command(
    model: Annotated[Path, typer.Argument(help="A model or a blob.")],
    data: Annotated[Path, typer.Option(metavar="DATA.npz", help="Samples x, and labels y.")],
    against: Annotated[
        Path | None, typer.Option(metavar="OLD", help="An earlier version to compare with.")
    ] = None,
    max_drop: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE", help="Exit with 1 if a figure is so much worse than OLD's, as 1%."
        ),
    ] = None,
    max_class_drop: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE",
            help="A strict limit for each class's recall and precision.",
        ),
    ] = None,
    task: TaskOption = None,
    threshold: ThresholdOption = None,
    runtime: RuntimeOption = None,
    graph: GraphOption = None,
    json: JsonFlag = False,
) -> None:
    """Measure a model's accuracy, its recall and precision by class, or its error.

    With --max-drop 1%, it fails if accuracy or AUC fell by more than one point, or an error grew by
    more than 1%. A class with few samples often loses one or two by chance. So a class's recall or
    precision fails only if it also halved, or if the new model lost clearly more of those samples
    than it gained (McNemar's test). For a plain limit on each class, give --max-class-drop.

    Example: blobtool eval v2.tflite --data test.npz --against v1.tflite --max-drop 1%
    """
    from blobtool.evaluation import evaluate
    from blobtool.evaluation.gate import drop_limits
    from blobtool.evaluation.tasks import check_choices
    from blobtool.evaluation.text import failure, report_lines

    try:
        drop_limits(max_drop, max_class_drop, against is not None)
        check_choices(task, threshold)
    except BlobtoolError as error:
        raise typer.BadParameter(str(error)) from error
    result = evaluate(
        model,
        data,
        against=against,
        max_drop=max_drop,
        max_class_drop=max_class_drop,
        task=task,
        threshold=threshold,
        graph=read_file(graph) if graph else None,
        runtime=runtime,
    )
    if json:
        print_json(result.to_json())
    else:
        print("\n".join(map(printable, report_lines(result))))
    if not result.ok:
        raise BlobtoolError(failure(result))
