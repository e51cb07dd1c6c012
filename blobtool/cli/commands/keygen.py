from pathlib import Path
from typing import Annotated

import typer

from blobtool.cli.output import JsonFlag, print_json, printable


def command(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="NAME", help="Write NAME.pem and NAME.pub.")
    ],
    as_json: JsonFlag = False,
) -> None:
    """Make a key pair for signing releases. Existing keys are never overwritten.

    If BLOBTOOL_KEY_PASSPHRASE is set, the private key is encrypted with it.

    Example: blobtool keygen -o factory
    """
    from blobtool.release.key_files import create_key_pair

    key, private, public = create_key_pair(output)
    if as_json:
        print_json({"key_id": key.id, "private": str(private), "public": str(public)})
        return
    print(f"Made key {key.id}.")
    print(printable(f"{private} signs releases. Keep it secret, and keep a backup."))
    print(printable(f"{public} goes into the firmware, through `blobtool sources --trust`."))
