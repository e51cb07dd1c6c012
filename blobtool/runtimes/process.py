"""Starts, feeds and stops the worker process of one runtime."""

import contextlib
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from blobtool.errors import BlobtoolError
from blobtool.runtimes.ports import Array
from blobtool.runtimes.signature import Signature

MODULES = {
    "litert": "ai_edge_litert",
    "tflite-micro": "tflite_micro",
    "onert": "onert",
    "onnx": "onnxruntime",
}
"""Each runtime's name is also that of the extra that installs it."""
RUNTIMES = ("litert", "tflite-micro", "onert")
"""Those that run .tflite and .circle models."""


class RuntimeMissing(BlobtoolError):
    """The runtime is not installed."""


class RuntimeFailed(BlobtoolError):
    """The runtime refused the model, crashed on it or ran out of time."""


def installed() -> list[str]:
    return [name for name, module in MODULES.items() if importlib.util.find_spec(module)]


class RuntimeProcess:
    def __init__(self, runtime: str, module: str = "blobtool.runtimes.worker") -> None:
        self._runtime, self._module = runtime, module
        self._scratch = tempfile.TemporaryDirectory(prefix="blobtool-", ignore_cleanup_errors=True)
        self.folder = Path(self._scratch.name)
        self._process: subprocess.Popen[str] | None = None

    def run(
        self, data: bytes, signature: Signature, inputs: list[Array], steps: int, timeout: float
    ) -> list[Array]:
        name = f"model.{signature.format}"  # onert picks its loader by the extension.
        (self.folder / name).write_bytes(data)
        np.savez(self.folder / "inputs.npz", *inputs)
        request = {"runtime": self._runtime, "model": name, "outputs": len(signature.outputs)}
        self.request(request | {"steps": steps}, timeout)
        with np.load(self.folder / "outputs.npz") as archive:
            return [archive[name] for name in archive.files]

    def request(self, request: Mapping[str, object], timeout: float, verb: str = "run") -> None:
        """Have the worker act on the files in `folder`."""
        (self.folder / "log").write_bytes(b"")
        if complaint := self._ask(json.dumps(request), timeout):
            self._stop()  # After a failure the runtime's state is anyone's guess.
            cause = self._cause(complaint)
            raise RuntimeFailed(f"{self._runtime} cannot {verb} the model: {cause}")

    def log(self) -> str:
        """What the runtime printed during the last request."""
        return (self.folder / "log").read_text(errors="replace")

    def close(self) -> None:
        self._stop()
        self._scratch.cleanup()

    def _ask(self, request: str, timeout: float) -> str | None:
        process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        deadline, watchdog = time.monotonic() + timeout, threading.Timer(timeout, process.kill)
        watchdog.start()
        try:
            with contextlib.suppress(OSError):  # A dead worker shows as an empty answer.
                print(request, file=process.stdin, flush=True)
            answer = process.stdout.readline()
        finally:
            watchdog.cancel()
        if answer:
            complaint: str | None = json.loads(answer)
            return complaint
        if time.monotonic() >= deadline:
            return f"no answer within {timeout:g} s"
        return f"it crashed with status {process.wait()}"

    def _start(self) -> "subprocess.Popen[str]":
        threads = {"OPENBLAS_NUM_THREADS": "1"}  # Its numpy does no arithmetic.
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen(
                [sys.executable, "-m", self._module],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self.folder,
                env=os.environ | threads,
                text=True,
            )

    def _stop(self) -> None:
        if self._process is not None:
            with contextlib.suppress(OSError), self._process:
                self._process.kill()
            self._process = None

    def _cause(self, complaint: str) -> str:
        """The runtimes raise something vague, and print the reason."""
        printed = self.log().splitlines()
        reasons = [line for line in printed if line.strip() and not line.startswith("INFO")]
        words = " ".join(f"{'; '.join([*reasons[:2], complaint])}".split())
        return f"{words[:400].rstrip('.')}."
