from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from blobtool.cli.output import JsonFlag, print_json, printable
from blobtool.errors import BlobtoolError
from blobtool.files import write_file
from device_agent.cli import options


def command(
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    port: options.Port = None,
    partition: options.PartitionName = None,
    baud: options.Baud = 115200,
    dtr: options.Dtr = True,
    timeout: options.Timeout = 5,
    as_json: JsonFlag = False,
) -> None:
    """Fetch the weights that a device has trained and saved in its local area.

    Example: blob-agent pull --port /dev/ttyACM0 -o trained.ckpt
    """
    from device_agent.cli.progress import progress_bars

    connection = options.connection(port, baud, dtr, timeout)
    with progress_bars([connection.port]) as (show,), connection.open() as device:
        local = device.pull(partition, partial(show, "pulling"))
    if local is None:
        raise BlobtoolError("the device has saved no trained weights. Try after it has trained.")
    write_file(output, local.data)
    if as_json:
        facts = {name: getattr(local, name) for name in ("base", "size", "steps", "samples")}
        print_json(facts | {"output": str(output)})
    else:
        trained = f"{local.steps:,} steps on {local.base[:12]}"
        print(printable(f"Wrote {output}: {local.size:,} bytes, after {trained}."))
