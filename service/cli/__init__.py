"""The `blob-service` command."""

from blobtool.cli.frame import run


def main() -> None:
    run(
        "blob-service",
        "service.cli.commands",
        "Keep a fleet's model versions, and roll them out as patches.",
        example="blob-service serve --data fleet --port 8000",
    )
