"""Has the installed TFLite Micro allocate a model, in a process of its own, and says how much."""

import re
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from blobtool.runtimes.process import RuntimeFailed, RuntimeProcess

_TIMEOUT = 60


class Allocation(NamedTuple):
    total: int
    """On this computer. Where pointers have 64 bits, the records are larger than on a device."""
    activations: int
    """What the planner takes, kernels' scratch included."""


class ArenaMeter:
    """Keeps the runtime alive between models. Close it when done."""

    def __init__(self) -> None:
        self._worker = RuntimeProcess("tflite-micro", "blobtool.runtimes.arena")

    def measure(self, data: bytes, room: int) -> Allocation:
        """Raises RuntimeFailed with the runtime's reason if it cannot allocate within `room`."""
        (self._worker.folder / "model").write_bytes(data)
        self._worker.request({"room": room}, _TIMEOUT, "allocate")
        printed = dict(re.findall(r"Arena allocation (\w+) (\d+) bytes", self._worker.log()))
        if not printed.keys() >= {"total", "head"}:
            raise RuntimeFailed("tflite-micro did not say what it allocated. Upgrade it.")
        return Allocation(int(printed["total"]), int(printed["head"]))

    def close(self) -> None:
        self._worker.close()


def measure_arena(data: bytes, room: int) -> Allocation:
    with closing(ArenaMeter()) as meter:
        return meter.measure(data, room)


def _allocate(room: int) -> None:
    from tflite_micro.python.tflite_micro.runtime import Interpreter

    data = Path("model").read_bytes()
    Interpreter.from_bytes(data, arena_size=room).print_allocations()


if __name__ == "__main__":
    from blobtool.runtimes.worker import serve

    serve(_allocate)
