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
from pathlib import Path

import numpy as np

from blobtool.runtimes.errors import RuntimeFailed
from blobtool.runtimes.ports import Array
from blobtool.runtimes.signature import Signature

_MODULES = {"litert": "ai_edge_litert", "tflite-micro": "tflite_micro", "onert": "onert"}
RUNTIMES = tuple(_MODULES)
"""Each is also the name of the extra that installs it."""


def installed() -> list[str]:
    return [name for name, module in _MODULES.items() if importlib.util.find_spec(module)]


class Worker:
    def __init__(self, runtime: str) -> None:
        self._runtime = runtime
        self._scratch = tempfile.TemporaryDirectory(prefix="blobtool-", ignore_cleanup_errors=True)
        self._folder = Path(self._scratch.name)
        self._process: subprocess.Popen[str] | None = None

    def run(
        self, data: bytes, signature: Signature, inputs: list[Array], timeout: float
    ) -> list[Array]:
        name = f"model.{signature.format}"  # onert picks its loader by the extension.
        (self._folder / name).write_bytes(data)
        (self._folder / "log").write_bytes(b"")
        np.savez(self._folder / "inputs.npz", *inputs)
        request = {"runtime": self._runtime, "model": name, "outputs": len(signature.outputs)}
        if complaint := self._ask(json.dumps(request), timeout):
            self._stop()  # After a failure the runtime's state is anyone's guess.
            raise RuntimeFailed(f"{self._runtime} cannot run the model: {self._cause(complaint)}")
        with np.load(self._folder / "outputs.npz") as archive:
            return [archive[name] for name in archive.files]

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
        with (self._folder / "log").open("ab") as log:
            return subprocess.Popen(
                [sys.executable, "-m", "blobtool.runtimes.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self._folder,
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
        printed = (self._folder / "log").read_text(errors="replace").splitlines()
        reasons = [line for line in printed if line.strip() and not line.startswith("INFO")]
        words = " ".join(f"{'; '.join([*reasons[:2], complaint])}".split())
        return f"{words[:400].rstrip('.')}."
