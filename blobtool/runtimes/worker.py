"""The process that holds a runtime, so that a crash there is only an error to its parent.

Each line of standard input asks for one run, on files in the working directory. Each answer is a
line of JSON: null, or the runtime's complaint.
"""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from blobtool.runtimes.adapters import ADAPTERS


def _run(runtime: str, model: str, outputs: int, steps: int) -> None:
    invoke = ADAPTERS[runtime](Path(model), outputs)
    with np.load("inputs.npz") as archive:
        inputs = [archive[name] for name in archive.files]
    results = [
        invoke([rows[i, ...] for rows in inputs], i % steps == 0) for i in range(len(inputs[0]))
    ]
    np.savez("outputs.npz", *(np.stack(rows) for rows in zip(*results, strict=True)))


def serve(act: Callable[..., None]) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # The runtimes print, and that must not mix with the answers.
    for line in sys.stdin:
        complaint = None
        try:
            act(**json.loads(line))
        except Exception as error:  # The runtimes raise anything.
            complaint = str(error) or type(error).__name__
        print(json.dumps(complaint), file=answers)


if __name__ == "__main__":
    serve(_run)
