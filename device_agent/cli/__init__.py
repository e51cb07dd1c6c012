"""The `blob-agent` command."""

from blobtool.cli.frame import run


def main() -> None:
    run(
        "blob-agent",
        "device_agent.cli.commands",
        "Put models on devices over a serial port or TCP, from a bench or a gateway.",
        example="blob-agent flash model.tflite --port /dev/ttyACM0",
    )
