"""The process that holds onert's training session, on files in its working directory.

The binding reads freed memory when a path is longer than 15 bytes, so the names are short.
"""

from typing import Any

import numpy as np

from blobtool.runtimes.ports import Array
from blobtool.runtimes.worker import serve


class _Session:
    def __init__(self) -> None:
        self._session: Any = None

    def open(self, model: str) -> None:
        """The optimizer, the loss and the operators are those that the circle+ names."""
        from onert.native.libnnfw_api_pybind import experimental

        self._session = experimental.nnfw_session(model, "train")
        self._session.train_prepare()

    def train(self, arrays: list[str], batches: list[list[int]], update: bool) -> None:
        data, losses = _memory_mapped(arrays), []
        for rows in batches:
            self._step(data, rows, update)
            losses.append(self._session.train_get_loss(0))
        np.save("result.npy", losses)

    def save(self, checkpoint: str) -> None:
        self._session.train_export_checkpoint(checkpoint)

    def load(self, checkpoint: str) -> None:
        self._session.train_import_checkpoint(checkpoint)

    def _step(self, data: list[Array], rows: list[int], update: bool) -> None:
        # onert keeps pointers to these until the step is over. It never fills the output.
        *inputs, expected = (np.array(array[rows]) for array in data)
        output = np.zeros_like(expected)
        for index, values in enumerate(inputs):
            self._session.train_set_input(index, values)
        self._session.train_set_expected(0, expected)
        self._session.train_set_output(0, output)
        self._session.train(update)


def _memory_mapped(names: list[str]) -> list[Array]:
    return [np.load(name, mmap_mode="r") for name in names]


if __name__ == "__main__":
    session = _Session()
    serve(lambda action, **arguments: getattr(session, action)(**arguments))
