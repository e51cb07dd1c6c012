from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from blobtool.cli.output import JsonFlag, print_json, printable


class Sdk(StrEnum):
    ZEPHYR = "zephyr"
    ESP_IDF = "esp-idf"
    PICO = "pico"
    STM32_HAL = "stm32-hal"


_CMAKE = "Add it with add_subdirectory(), and link to the target blob_receiver."
_NEXT_STEPS = {
    "cmake": _CMAKE,
    "arduino": "Move it into your sketchbook's libraries folder, and include <blob_receiver.h>.",
    "zephyr": "Add it to EXTRA_ZEPHYR_MODULES, and set CONFIG_BLOB=y.",
    "esp-idf": "Keep it in your project's components folder. Its options are under Model updates.",
    "pico": f"{_CMAKE} The flash is in blob_pico_flash.h.",
    "stm32-hal": f"{_CMAKE} The flash is in blob_stm32_flash.h.",
}


def command(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    sdk: Annotated[
        Sdk | None,
        typer.Option(case_sensitive=False, help="Add this SDK's port. By default, plain CMake."),
    ] = None,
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
    decrypt: Annotated[
        Path | None,
        typer.Option(metavar="NAME.key", help="Write this secret into blob_decryption_key.h."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace files that differ, as after an upgrade.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write the receiver's C sources, to build into your firmware.

    Example: blobtool sources --sdk zephyr -o blob_receiver --trust factory.pub
    """
    if sdk and arduino:
        raise typer.BadParameter("give --sdk or --arduino, not both.")

    from blobtool.release import load_public_key
    from blobtool.sources import receiver_files, write_folder
    from blobtool.update import load_encryption_key

    layout = "arduino" if arduino else str(sdk or "cmake")
    keys = list(dict.fromkeys(map(load_public_key, trust or [])))
    secret = load_encryption_key(decrypt).secret if decrypt else None
    files = receiver_files(keys, sdk=layout, secret=secret)
    write_folder(output, files, force=force)
    if as_json:
        print_json({"folder": str(output), "files": sorted(files), "key_ids": [k.id for k in keys]})
        return
    print(printable(f"Wrote {len(files)} files to {output}."))
    print(_NEXT_STEPS[layout])
