"""Progress bars on a terminal, one for each port. Elsewhere nothing is shown."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from blobtool.cli.output import printable


@contextlib.contextmanager
def progress_bars(ports: Sequence[str]) -> Iterator[list[Callable[[str, int, int], None]]]:
    """Yields for each port a function of the stage, the bytes done, and the total or 0."""
    if not sys.stderr.isatty():
        yield [lambda *_: None for _ in ports]
        return
    from rich import progress
    from rich.console import Console

    bars = progress.Progress(
        progress.TextColumn("{task.description} {task.fields[stage]}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    stages: dict[progress.TaskID, str] = {}

    def show(task: progress.TaskID, stage: str, done: int, total: int) -> None:
        if stages.get(task) != stage:
            stages[task] = stage
            bars.reset(task, start=bool(total), completed=done, total=total, stage=stage)
        bars.update(task, completed=done)

    with bars:
        tasks = [bars.add_task(printable(port), total=None, stage="opening") for port in ports]
        yield [partial(show, task) for task in tasks]
