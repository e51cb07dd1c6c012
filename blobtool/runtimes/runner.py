"""Chooses a runtime, and runs a model on many samples."""

from typing import TYPE_CHECKING, Self

import numpy as np

from blobtool.errors import BlobtoolError
from blobtool.model import accelerator, read_model
from blobtool.runtimes.ports import Array, Samples, fit_samples, noise
from blobtool.runtimes.process import (
    MODULES,
    RuntimeFailed,
    RuntimeMissing,
    RuntimeProcess,
    installed,
)
from blobtool.runtimes.signature import Signature, signature_of

if TYPE_CHECKING:
    from blobtool.datasets import Data
    from blobtool.evaluation.samples import ModelSource

_PREFERRED = {
    "tflite": ("litert", "tflite-micro", "onert"),
    "circle": ("onert", "tflite-micro", "litert"),
    "onnx": ("onnx",),
}


class Runner:
    """Keeps runtimes alive between models, which saves their start-up. Use it in a `with`.

    Without a named runtime, the first installed one that runs a model is used. `used` names it.
    """

    def __init__(self, runtime: str | None = None, timeout: float = 600) -> None:
        if runtime is not None and runtime not in MODULES:
            raise BlobtoolError(f"no runtime is called {runtime}. Use {', '.join(MODULES)}.")
        self.used: str | None = None
        self._runtime, self._timeout = runtime, timeout
        self._workers: dict[str, RuntimeProcess] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()

    def run(
        self, data: bytes, samples: Samples, *, dequantize: bool = False, steps: int = 1
    ) -> list[Array]:
        """One array per output, each of shape [samples, *the output's shape].

        Float samples for a quantized input are quantized with the model's own scale. A streaming
        model keeps its state through `steps` samples in a row, and then starts afresh.
        """
        signature = signature_of(data)
        inputs = fit_samples(signature.inputs, samples)
        outputs = self._first_success(data, signature, inputs, steps)
        if dequantize:
            return [port.real(rows) for port, rows in zip(signature.outputs, outputs, strict=True)]
        return outputs

    def predict(
        self, data: "ModelSource", samples: "Data", threshold: float | None = None
    ) -> Array:
        """See `predict`."""
        from blobtool.evaluation.tasks import answers  # That package builds on this one.

        return answers(self, data, samples, threshold)

    def _first_success(
        self, data: bytes, signature: Signature, inputs: list[Array], steps: int
    ) -> list[Array]:
        failures = []
        for name in self._candidates(signature):
            if name not in self._workers:
                self._workers[name] = RuntimeProcess(name)
            try:
                outputs = self._workers[name].run(data, signature, inputs, steps, self._timeout)
            except RuntimeFailed as failure:
                failures.append(failure)
            else:
                self.used = name
                return outputs
        if signature.format == "tflite" and accelerator(read_model(data)):
            raise RuntimeFailed("this computer has no Ethos-U. Give the model from before Vela.")
        raise RuntimeFailed(f"{failures[0]} `blobtool check` says what a runtime lacks.")

    def _candidates(self, signature: Signature) -> list[str]:
        wanted = (self._runtime,) if self._runtime else _PREFERRED[signature.format]
        if wanted[0] not in (able := _PREFERRED[signature.format]):
            raise BlobtoolError(f"{wanted[0]} does not read {signature.format}. Use {able[0]}.")
        names = [name for name in wanted if name in installed()]
        if not names:
            raise RuntimeMissing(
                f"running a model needs {wanted[0]}, which is not installed. "
                f"Install it with: pip install 'blobtool[{wanted[0]}]'"
            )
        if not signature.has_outside_buffers:
            return names
        if "litert" in names and signature.format == "tflite":
            return ["litert"]
        # Given such a model, TFLite Micro answers NaN without an error, and onert crashes.
        raise RuntimeFailed(
            f"{names[0]} cannot read weights that are kept behind the flatbuffer. "
            "Run the blob that `blobtool pack` makes, which has them inline."
        )


def run_model(
    data: bytes, samples: Samples, runtime: str | None = None, *, dequantize: bool = False
) -> list[Array]:
    """`Runner.run` for one model. `data` is a model or a blob, and may have a slot's padding."""
    with Runner(runtime) as runner:
        return runner.run(data, samples, dequantize=dequantize)


def predict(
    data: "ModelSource",
    samples: "Data",
    runtime: str | None = None,
    *,
    threshold: float | None = None,
) -> Array:
    """For each sample, the class whose score is highest in the first output.

    A single score gives 1 above its threshold, and else 0. That is `threshold`, or the blob's key
    of that name, or 0.5 after a sigmoid. With `threshold`, several scores give a row of 0 and 1.
    """
    with Runner(runtime) as runner:
        return runner.predict(data, samples, threshold)


def random_samples(data: bytes, count: int = 1, seed: int = 0) -> list[Array]:
    """Seeded noise that fits the model's inputs, for comparing two models' outputs."""
    random = np.random.default_rng(seed)
    return [noise(port, count, random) for port in signature_of(data).inputs]
