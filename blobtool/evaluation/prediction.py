"""A model's answers as class numbers."""

import numpy as np

from blobtool.blob import Blob, is_blob
from blobtool.datasets import Data
from blobtool.errors import BlobtoolError
from blobtool.evaluation.samples import ModelSource, Samples, blob_of, graph_of, whole
from blobtool.evaluation.tasks import tasks_of
from blobtool.runtimes import Runner
from blobtool.runtimes.ports import Array


def answers(runner: Runner, source: ModelSource, data: Data, threshold: float | None) -> Array:
    """See `blobtool.runtimes.predict`."""
    if isinstance(source, bytes):  # As from a slot, with its padding.
        blob, model = None, source
    else:
        model = whole(blob := blob_of(source), None).data
    samples = Samples.of(data, model)
    output = samples.run(runner, model)[0]
    if output[0, 0].size > 1 and threshold is None:
        return np.asarray(output[:, -1].reshape(len(output), -1).argmax(1))
    blob = blob or (Blob.parse(model) if is_blob(model) else None)
    stored = blob.keys.get("threshold") if blob else None
    task = tasks_of(graph_of(model), None, None, threshold, stored)[0]
    if task.threshold is None:
        raise BlobtoolError(
            "this model gives one number, and nothing says from where it means yes. "
            "Give a threshold, or pack the model with --meta threshold=NUMBER."
        )
    marks = task.values(samples, output).reshape(len(samples), -1) > task.threshold
    return np.asarray(marks[:, 0] if marks.shape[1] == 1 else marks, np.int64)
