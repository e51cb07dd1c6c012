"""`blobtool apply`: a patch turns the old blob into the new one, through the device's decoder."""

from pathlib import Path
from typing import Annotated

import typer

from blobtool.cli.output import JsonFlag, print_json, printable
from blobtool.errors import BlobtoolError
from blobtool.files import read_file, write_file


def command(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="[OLD] PATCH", help="The base, as a blob or a model. A full image needs none."
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The blob to write.")],
    in_place: Annotated[
        bool, typer.Option("--in-place", help="Let the output replace OLD.")
    ] = False,
    decrypt: Annotated[
        Path | None, typer.Option(metavar="NAME.key", help="The key of an encrypted update.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Apply a patch, checking the hash of the base and of the result.

    PATCH may be an exported update. Its signature is not checked: `blobtool verify` does that.

    Example: blobtool apply v1.blob update.patch -o v2.blob
    """
    from blobtool.blob.loading import naming
    from blobtool.delta import apply, read_header
    from blobtool.delta.patch import load_base

    if len(files) > 2:
        raise typer.BadParameter("give the base and one patch.")
    patch = read_file(files[-1])
    with naming(files[-1]):
        patch = _patch_in(patch, decrypt)
        header = read_header(patch)
    base = load_base(files[0], header).data if header.base and len(files) == 2 else None
    with naming(files[-1]):
        result = apply(base, patch)
    write_file(output, result, in_place=in_place)
    if json:
        print_json({"sha256": header.result, "size": len(result)})
    else:
        print(printable(f"{output}: {len(result):,} bytes, {header.result[:12]}"))


def _patch_in(data: bytes, key: Path | None) -> bytes:
    from blobtool.delta import read_header
    from blobtool.release import Release, is_release
    from blobtool.update import decrypt_update, is_encrypted, load_encryption_key, split_update

    if not is_release(data):
        return data
    if is_encrypted(data):
        if key is None:
            raise BlobtoolError("this is an encrypted update. Give its key: --decrypt NAME.key.")
        data = decrypt_update(data, load_encryption_key(key))
    if not (patch := split_update(data)[1]):
        raise BlobtoolError("this is a release, which holds no model. Give a patch or an update.")
    if read_header(patch).result != Release.parse(data).sha256:
        raise BlobtoolError("the update's patch is not for its release. Export it again.")
    return patch
