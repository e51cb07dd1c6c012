import hashlib
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from blobtool.cli.output import JsonFlag, print_json, printable
from blobtool.errors import BlobtoolError
from blobtool.files import write_file
from device_agent.cli import options

if TYPE_CHECKING:
    from blobtool.blob import Blob
    from device_agent.bench.finder import ModelFinder


def command(
    output: Annotated[Path, typer.Option("--output", "-o", help="X.blob, or any other name.")],
    port: options.Port = None,
    partition: options.PartitionName = None,
    base: Annotated[
        Path | None,
        typer.Option(help="For X.blob: the model that was trained, if it is not found."),
    ] = None,
    baud: options.Baud = 115200,
    dtr: options.Dtr = True,
    timeout: options.Timeout = 5,
    as_json: JsonFlag = False,
) -> None:
    """Fetch the weights that a device has trained and saved in its local area.

    X.blob gets the model that they came from, with those weights in it. Any other file gets the
    bytes as the firmware saved them.

    Example: blob-agent pull --port /dev/ttyACM0 -o trained.blob
    """
    as_blob = output.suffix.lower() == ".blob"
    if base and not as_blob:
        raise typer.BadParameter("--base is for an output that ends in .blob.")

    from device_agent.bench.cache import BlobCache
    from device_agent.bench.finder import ModelFinder
    from device_agent.cli.progress import progress_bars

    connection = options.connection(port, baud, dtr, timeout)
    with progress_bars([connection.port]) as (show,), connection.open() as device:
        local = device.pull(partition, partial(show, "pulling"))
        if local is None:
            raise BlobtoolError(
                "the device has saved no trained weights. Try after it has trained."
            )
        data = local.data
        if as_blob:
            from blobtool.training import import_checkpoint

            finder = ModelFinder(device, partition, BlobCache(), show)
            data = import_checkpoint(_base(local.base, base, finder), data).data
    write_file(output, data)
    if as_json:
        facts = {"base": local.base, "steps": local.steps, "samples": local.samples}
        written = {"sha256": hashlib.sha256(data).hexdigest(), "size": len(data)}
        print_json(facts | written | {"output": str(output), "local_size": local.size})
    else:
        trained = f"{local.steps:,} steps on {local.base[:12]}"
        print(printable(f"Wrote {output}: {len(data):,} bytes, after {trained}."))


def _base(sha256: str, given: Path | None, finder: "ModelFinder") -> "Blob":
    from blobtool.blob import load_blob

    blob = load_blob(given) if given else finder.fetch(sha256)
    if blob is None or blob.sha256 != sha256:
        problem = f"{given} is another" if given else "this computer does not have it"
        raise BlobtoolError(
            f"the weights were trained on {sha256[:12]}, and {problem}. "
            "Give that blob as --base, or write the saved bytes with -o X.ckpt."
        )
    return blob
