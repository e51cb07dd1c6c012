from pathlib import Path
from typing import Annotated

import typer

from blobtool.cli.output import JsonFlag, print_json, printable


def command(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="NAME", help="Write NAME.pem and NAME.pub.")
    ],
    encryption: Annotated[
        bool, typer.Option("--encryption", help="Write NAME.key, for encrypting updates, instead.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Make a key pair for signing releases, or a key for encrypting updates.

    Existing keys are never overwritten. If BLOBTOOL_KEY_PASSPHRASE is set, NAME.pem is encrypted
    with it. NAME.key is not, since the firmware needs it as it is.

    Example: blobtool keygen -o factory
    """
    (_make_encryption_key if encryption else _make_key_pair)(output, as_json)


def _make_key_pair(output: Path, as_json: bool) -> None:
    from blobtool.release.keys import create_key_pair

    key, private, public = create_key_pair(output)
    if as_json:
        print_json({"key_id": key.id, "private": str(private), "public": str(public)})
        return
    print(f"Made key {key.id}.")
    print(printable(f"{private} signs releases. Keep it secret, and keep a backup."))
    print(printable(f"{public} goes into the firmware, through `blobtool sources --trust`."))


def _make_encryption_key(output: Path, as_json: bool) -> None:
    from blobtool.update.encryption import create_encryption_key

    key, path = create_encryption_key(output)
    if as_json:
        print_json({"key_id": key.id, "key": str(path)})
        return
    print(f"Made encryption key {key.id}.")
    print(printable(f"{path} encrypts updates, and opens them. Keep it secret, and keep a backup."))
    print("It also goes into the firmware, through `blobtool sources --decrypt`.")
