"""The `blobtool` command, and the frame that all three commands share."""

from blobtool.cli.frame import run

_HEADINGS = {
    "Models and blobs": "pack unpack inspect check eval",
    "Patches": "diff apply fit",
    "Signing": "keygen sign verify",
    "Firmware and factory": "sources export",
    "Training on devices": "train-config train import-checkpoint merge rebase",
    "OTA updates for a fleet": "push versions models releases rollouts devices fleet",
    "Running the service": "tokens encryption webhooks audit gc",
}


def main() -> None:
    run(
        "blobtool",
        "blobtool.cli.commands",
        "Pack models into blobs, make patches between them, and manage a fleet's versions.",
        example="blobtool diff v1.tflite v2.tflite -o update.patch",
        headings=_HEADINGS,
    )
