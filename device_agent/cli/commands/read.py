import hashlib
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from blobtool.cli.output import JsonFlag, print_json, printable
from blobtool.files import write_file
from device_agent.cli import options


def command(
    output: Annotated[Path, typer.Option("--output", "-o", help="The blob to write.")],
    port: options.Port = None,
    partition: options.PartitionName = None,
    baud: options.Baud = 115200,
    dtr: options.Dtr = True,
    timeout: options.Timeout = 5,
    as_json: JsonFlag = False,
) -> None:
    """Copy the running model from a device whose firmware allows it.

    Example: blob-agent read --port /dev/ttyACM0 -o running.blob
    """
    from device_agent.bench.cache import BlobCache
    from device_agent.cli.progress import progress_bars

    connection = options.connection(port, baud, dtr, timeout)
    with progress_bars([connection.port]) as (show,), connection.open() as device:
        data = device.read(partition, partial(show, "reading"))
    write_file(output, data)
    BlobCache().offer(data)
    sha256 = hashlib.sha256(data).hexdigest()
    if as_json:
        print_json({"sha256": sha256, "size": len(data), "output": str(output)})
    else:
        print(printable(f"Wrote {output}: {len(data):,} bytes, {sha256[:12]}."))
