import hashlib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from blobtool.cli.output import JsonFlag, print_json, printable
from blobtool.errors import BlobtoolError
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
    arena: Annotated[
        int | None,
        typer.Option(
            parser=parse_size, metavar="N", help="The working memory that it needs, like 24k."
        ),
    ] = None,
    accelerator: Annotated[
        str | None, typer.Option(help="The accelerator that it is compiled for.")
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
        Path | None, typer.Option(help="Attach the outside signer's signature: DER, or r then s.")
    ] = None,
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
    if file is None and (arena or accelerator):
        raise typer.BadParameter("--arena and --accelerator describe a model, so give FILE.")
    _keep_inputs(output, file, key, retire, signature)

    from blobtool.release.report import describe

    release = _unsigned(file, retire, product, partition, sequence)
    needs = release.needs
    needs = replace(needs, arena=arena or needs.arena, accelerator=accelerator or needs.accelerator)
    release = replace(release, needs=needs)
    if prepare:
        _prepare(release, key, output, as_json)
        return
    release = _signed(release, key, signature)
    write_file(output, release.to_bytes())
    if as_json:
        print_json(release.to_json())
    else:
        print(*map(printable, [f"Wrote {output}.", *describe(release)]), sep="\n")


def _keep_inputs(output: Path, *inputs: Path | None) -> None:
    if any(path and path.resolve() == output.resolve() for path in inputs):
        raise BlobtoolError(f"{output} is also an input, and would be lost. Choose another output.")


def _unsigned(
    file: Path | None, retire: Path | None, product: str, partition: str, sequence: int
) -> "Release":
    from blobtool.blob import load_blob
    from blobtool.release import Release, load_public_key, release_of

    if file is not None:
        return release_of(load_blob(file), product, partition, sequence)
    if retire is None:
        return Release(product, partition, sequence, action="clear")
    retired = load_public_key(retire).id
    return Release(product, partition, sequence, action="retire-key", retired_key=retired)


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
