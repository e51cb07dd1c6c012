import hashlib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from blobtool.cli.output import ForceFlag, JsonFlag, print_json, printable, warn
from blobtool.files import read_file, write_file
from blobtool.text import parse_size

if TYPE_CHECKING:
    from blobtool.release import Release

_MAX_SIGNATURE_FILE = 4096


def command(
    file: Annotated[Path | None, typer.Argument(help="The blob or model to install.")] = None,
    *,
    output: Annotated[Path, typer.Option("--output", "-o", help="The release to write.")],
    key: Annotated[
        Path, typer.Option(help="NAME.pem, or NAME.pub with --prepare and --signature.")
    ],
    product: Annotated[str, typer.Option(help="The product's name in the firmware.")],
    sequence: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, help="Higher than that of every earlier release.")
    ],
    partition: Annotated[str, typer.Option(help="The partition's name in the firmware.")] = "model",
    base: Annotated[
        Path | None,
        typer.Option(metavar="OLD", help="The version before it: compare with it, and pack alike."),
    ] = None,
    arena: Annotated[
        int | None,
        typer.Option(
            parser=parse_size, metavar="N", help="The working memory that it needs, like 24k."
        ),
    ] = None,
    accelerator: Annotated[
        str | None,
        typer.Option(
            help="The accelerator that it needs. By default, the one that Vela compiled for."
        ),
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Drop the partition's models.")] = False,
    retire: Annotated[
        Path | None,
        typer.Option(metavar="OLD.pub", help="Retire devices' first key. Sign with their spare."),
    ] = None,
    prepare: Annotated[
        bool, typer.Option("--prepare", help="Write only the bytes for an outside signer to sign.")
    ] = False,
    signature: Annotated[
        Path | None,
        typer.Option(
            help="The outside signer's signature: DER, or r then s, in binary, hex or base64."
        ),
    ] = None,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Sign a release: the statement that a model may run on a product.

    One release serves the patches from every earlier version.

    Example: blobtool sign v2.tflite --key factory.pem --product doorbell --sequence 2 -o v2.release
    """
    if (file is not None) + clear + (retire is not None) != 1:
        raise typer.BadParameter("give exactly one of FILE, --clear and --retire.")
    if prepare and signature:
        raise typer.BadParameter("use --prepare first, and --signature in a second run.")
    if file is None and (base or arena or accelerator):
        raise typer.BadParameter("--base, --arena and --accelerator go with FILE.")

    from blobtool.release.release import describe

    address = product, partition, sequence
    release = (
        _install(file, base, arena, force, address) if file else _clear_or_retire(retire, address)
    )
    if accelerator:
        release = replace(release, needs=replace(release.needs, accelerator=accelerator))
    if prepare:
        _prepare(release, key, output, as_json)
        return
    release = _signed(release, key, signature)
    write_file(output, release.to_bytes())
    if as_json:
        print_json(release.to_json())
    else:
        print(*map(printable, [f"Wrote {output}.", *describe(release)]), sep="\n")


def _install(
    file: Path, base: Path | None, arena: int | None, force: bool, address: tuple[str, str, int]
) -> "Release":
    from blobtool.blob import load_blob
    from blobtool.gate import decide_without_device
    from blobtool.model import arena_lower_bound
    from blobtool.release import release_of

    old = load_blob(base) if base else None
    blob = load_blob(file, old)
    decision = decide_without_device(blob, old, force=force)
    decision.raise_if_blocked()
    for finding in decision.findings:
        warn(str(finding))
    release = release_of(blob, *address)
    if arena and blob.model and arena < (least := arena_lower_bound(blob.model)):
        warn(f"the model cannot run in {arena:,} bytes, so the release asks for {least:,}.")
        arena = least
    return replace(release, needs=replace(release.needs, arena=arena or release.needs.arena))


def _clear_or_retire(retire: Path | None, address: tuple[str, str, int]) -> "Release":
    from blobtool.release import Release, load_public_key

    if retire is None:
        return Release(*address, action="clear")
    return Release(*address, action="retire-key", retired_key=load_public_key(retire).id)


def _signed(release: "Release", key: Path, signature: Path | None) -> "Release":
    from blobtool.release import attach_signature, load_private_key, load_public_key, sign

    if signature is None:
        return sign(release, load_private_key(key))
    made_elsewhere = read_file(signature, _MAX_SIGNATURE_FILE)
    return attach_signature(release, load_public_key(key), made_elsewhere)


def _prepare(release: "Release", key: Path, output: Path, as_json: bool) -> None:
    from blobtool.release import load_public_key, message_to_sign

    public = load_public_key(key)
    message = message_to_sign(release, public)
    write_file(output, message)
    digest = hashlib.sha256(message).hexdigest()
    if as_json:
        print_json(release.to_json() | {"key_id": public.id, "digest": digest})
    else:
        print(printable(f"Wrote {output}, whose SHA-256 is {digest}."))
        print(
            "Sign it by ECDSA with SHA-256. Then run this with --signature in place of --prepare."
        )
