"""The `blob-agent` command."""

import atexit
import gc
import os

from blobtool.cli.frame import run


def _start_quickly() -> None:
    """The line idles while the command starts and ends. This halves the processor time there."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # A diff's matrices are too small for more.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def main() -> None:
    _start_quickly()
    run(
        "blob-agent",
        "device_agent.cli.commands",
        "Put models on devices over a serial port or TCP, from a bench or a gateway.",
        example="blob-agent flash model.tflite --port /dev/ttyACM0",
        headings={
            "At the bench": "flash status rollback read pull ports",
            "Without a board": "sim",
            "In a fleet": "gateway",
        },
    )
