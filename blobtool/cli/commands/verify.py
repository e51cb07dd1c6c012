from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from blobtool.cli.output import JsonFlag, print_json, printable
from blobtool.errors import BlobtoolError
from blobtool.files import read_file

if TYPE_CHECKING:
    from blobtool.release import Release


def command(
    file: Annotated[Path, typer.Argument(help="A release, or an update that begins with one.")],
    key: Annotated[
        list[Path] | None,
        typer.Option(help="A trusted NAME.pub. May be repeated. An unsigned update needs none."),
    ] = None,
    blob: Annotated[
        Path | None, typer.Option(help="Also check that it installs this blob or model.")
    ] = None,
    base: Annotated[
        Path | None, typer.Option(help="The blob or model that an update's patch starts from.")
    ] = None,
    decrypt: Annotated[
        Path | None, typer.Option(metavar="NAME.key", help="The key of an encrypted update.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check a release's signature, and show what it states.

    The signature covers a patch only through its result, so an update's patch is applied too.

    Example: blobtool verify v2.release --key factory.pub --blob v2.tflite
    """
    from blobtool.blob import load_blob
    from blobtool.release import Release, load_public_key, verify
    from blobtool.release.release import describe
    from blobtool.update import decrypt_update, is_encrypted, load_encryption_key, split_update

    data = read_file(file)
    release = Release.parse(data)
    if release.key_id and not key:
        raise typer.BadParameter(f"it is signed by key {release.key_id}, so give --key NAME.pub.")
    if decrypt:
        data = decrypt_update(data, load_encryption_key(decrypt))
    is_sealed = is_encrypted(data)
    patch = b"" if is_sealed else split_update(data)[1]
    if key:
        verify(release, map(load_public_key, key))
    if blob is not None and (found := load_blob(blob).sha256) != release.sha256:
        raise BlobtoolError(
            f"{file} does not install {blob}, which is version {found[:12]}. "
            "Give the blob that was signed."
        )
    checked = _check_patch(release, patch, base) if patch else False if is_sealed else None
    if not key and not (checked or blob):
        raise BlobtoolError(
            f"{file} is not signed, so only its blob can be checked. "
            f"Give {'--decrypt' if is_sealed else '--base' if patch else '--blob'}."
        )
    if as_json:
        print_json(release.to_json() | {"patch_checked": checked})
        return
    verdict = "The signature is good." if key else "It is not signed, so anyone may have made it."
    print(*map(printable, [verdict, *describe(release)]), sep="\n")
    if is_sealed:
        print("Give --decrypt to check its patch too.")
    elif patch:
        print("Its patch gives that blob." if checked else "Give --base to check its patch too.")


def _check_patch(release: "Release", patch: bytes, base: Path | None) -> bool:
    """Whether the patch could be applied, which a delta cannot without its base."""
    from blobtool.blob import PackOptions, load_blob
    from blobtool.delta import apply, is_patch, read_header

    header = read_header(patch) if is_patch(patch) else None
    if header is None or (header.result, header.result_size) != (release.sha256, release.size):
        raise BlobtoolError("what follows the release is not a patch for it. Get a fresh copy.")
    if header.base is None:
        apply(None, patch)
    elif base is None:
        return False
    else:
        apply(load_blob(base, PackOptions.from_bytes(header.base_options)).data, patch)
    return True
