from pathlib import Path
from typing import Annotated

import typer

from blobtool.cli.output import JsonFlag, print_json, printable


def command(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    arduino: Annotated[
        bool, typer.Option("--arduino", help="Lay it out as an Arduino library, not for CMake.")
    ] = False,
    trust: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="NAME.pub",
            help="Write this key into blob_keys.h. A second, the spare, can retire the first.",
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace files that differ, as after an upgrade.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write the receiver's C sources, to build into your firmware.

    Example: blobtool sources -o blob_receiver --trust factory.pub
    """
    from blobtool.release import load_public_key
    from blobtool.sources import receiver_files, write_folder

    keys = list(dict.fromkeys(map(load_public_key, trust or [])))
    files = receiver_files(keys, arduino=arduino)
    write_folder(output, files, force=force)
    if as_json:
        print_json({"folder": str(output), "files": sorted(files), "key_ids": [k.id for k in keys]})
        return
    print(printable(f"Wrote {len(files)} files to {output}."))
    if arduino:
        print("Move it into your sketchbook's libraries folder, and include <blob_receiver.h>.")
    else:
        print("Add it with add_subdirectory(), and link to the target blob_receiver.")
