"""The `blobtool` command, and the frame that all three commands share."""

from blobtool.cli.frame import run


def main() -> None:
    run(
        "blobtool",
        "blobtool.cli.commands",
        "Pack models into blobs, make patches between them, and manage a fleet's versions.",
        example="blobtool diff v1.tflite v2.tflite -o update.patch",
    )
