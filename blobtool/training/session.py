"""onert's training session, in another process, with its state known by tensor."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from blobtool.blob.packing import runnable
from blobtool.errors import BlobtoolError
from blobtool.model import Tensor, read_model, with_buffers
from blobtool.model.flatbuffer import Bytes
from blobtool.runtimes import RuntimeFailed, RuntimeMissing, installed
from blobtool.runtimes.ports import Array
from blobtool.runtimes.process import RuntimeProcess
from blobtool.training.data import Examples
from blobtool.training.frame import Frame, TrainedState, read_frame, write_frame
from blobtool.training.weights import Values, label

_TIMEOUT = 3600
_CHECKPOINT = "state.ckpt"


class TrainingSession:
    """`tensors` are those that train, as the base has them. Close it when done."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        if "onert" not in installed():
            raise RuntimeMissing(
                "training needs onert, which is not installed. On Linux with Python 3.11 or 3.12, "
                "install it with: pip install 'blobtool[onert]'"
            )
        self._worker = RuntimeProcess("onert", "blobtool.training.worker")
        self._tensors = tensors
        self._entries: dict[Tensor, int] = {}
        self._files: dict[Examples, list[str]] = {}

    def close(self) -> None:
        self._worker.close()

    def open(self, plus: bytes, start: TrainedState, examples: Examples, batch: Array) -> None:
        """Load a circle+ with the weights of `start`, and with its moments if it has any."""
        # onert's checkpoints do not say which entry is which tensor, but their order is the same
        # in every session of one model. So a first session runs with a mark in each tensor.
        marks = {t: _marker_bytes(number, t) for number, t in enumerate(self._tensors, 1)}
        marked = self._load(plus, marks, examples, batch)
        entries = marked.weights.entries(marked.data)
        for tensor, mark in marks.items():
            if entries.count(mark) != 1:
                raise BlobtoolError(
                    f"onert cannot train {label(tensor)} as one tensor, as when two operators "
                    "share it. Leave its operators out of --train."
                )
            self._entries[tensor] = entries.index(mark)
        frame = self._load(plus, start.weights, examples, batch)
        if start.moments and frame.moments:
            self._restore(frame, start)

    def train(self, examples: Examples, batches: Array) -> Array:
        """One step for each row of sample numbers. Returns onert's loss at each."""
        return self._run(examples, batches, update=True)

    def state(self) -> TrainedState:
        frame = self._frame()
        weights, *moments = (s.entries(frame.data) for s in (frame.weights, *frame.moments))
        state = TrainedState("onert", {tensor: weights[at] for tensor, at in self._entries.items()})
        if not moments:
            return state
        entries = self._entries.items()
        return replace(state, moments={t: (moments[0][at], moments[1][at]) for t, at in entries})

    def _load(self, plus: bytes, values: Values, examples: Examples, batch: Array) -> Frame:
        model = read_model(plus)
        buffers = {model.tensor(*tensor.place).buffer: data for tensor, data in values.items()}
        (self._worker.folder / "model.circle").write_bytes(runnable(with_buffers(model, buffers)))
        self._ask("open", model="model.circle")
        self._run(examples, batch[None], update=False)  # onert saves nothing before it has run.
        return self._frame()

    def _restore(self, frame: Frame, start: TrainedState) -> None:
        sections: list[list[tuple[int, Bytes]]] = [
            list(enumerate(section.entries(frame.data)))
            for section in (frame.weights, *frame.moments)
        ]
        for tensor, at in self._entries.items():
            for section, moment in zip(sections[1:], start.moments.get(tensor, ()), strict=False):
                section[at] = at, moment
        checkpoint = write_frame(len(sections[0]), sections, start.steps or 0, 0)
        (self._worker.folder / _CHECKPOINT).write_bytes(checkpoint)
        self._ask("load", checkpoint=_CHECKPOINT)

    def _frame(self) -> Frame:
        self._ask("save", checkpoint=_CHECKPOINT)
        return read_frame((self._worker.folder / _CHECKPOINT).read_bytes())

    def _run(self, examples: Examples, batches: Array, update: bool) -> Array:
        if examples not in self._files:
            arrays = [*examples.inputs, examples.targets]
            names = [f"data{len(self._files)}-{number}.npy" for number in range(len(arrays))]
            for name, array in zip(names, arrays, strict=True):
                np.save(self._worker.folder / name, array)
            self._files[examples] = names
        self._ask("train", arrays=self._files[examples], batches=batches.tolist(), update=update)
        return np.asarray(np.load(self._worker.folder / "result.npy"))

    def _ask(self, action: str, **arguments: object) -> None:
        try:
            self._worker.request({"action": action} | arguments, _TIMEOUT, "train")
        except RuntimeFailed as failure:
            raise RuntimeFailed(
                f"{failure} Train it in the framework that it came from, and convert it again."
            ) from failure


def _marker_bytes(number: int, tensor: Tensor) -> bytes:
    return np.full(tensor.data.size // 4, number * 1.2345e-9, "<f4").tobytes()
