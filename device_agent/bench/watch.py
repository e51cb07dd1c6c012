"""Waiting for a file, or a folder such as an nnpackage, to be saved again."""

import time
from collections.abc import Iterator
from pathlib import Path

_INTERVAL = 0.2

_Stamp = tuple[tuple[int, int, int], ...]


def saves(path: Path) -> Iterator[None]:
    """Yield at once, then whenever the file has changed and has stopped changing."""
    handled = previous = _stamp(path)
    yield
    while True:
        time.sleep(_INTERVAL)
        current = _stamp(path)
        if current and current == previous and current != handled:
            handled = current
            yield
        previous = current


def _stamp(path: Path) -> _Stamp:
    try:
        files = sorted(path.rglob("*")) if path.is_dir() else [path]
        return tuple((s.st_ino, s.st_size, s.st_mtime_ns) for s in map(Path.stat, files))
    except OSError:
        return ()
