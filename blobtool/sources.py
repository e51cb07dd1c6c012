"""The receiver's C sources, laid out for a user's build."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from blobtool.errors import BlobtoolError
from blobtool.files import read_file, write_files
from blobtool.release import PublicKey
from blobtool.resources import firmware_folder

_MAX_KEYS = 2
_BYTES_PER_LINE = 13

_PROPERTIES = """\
name=BlobReceiver
version={version}
author=The blobtool authors
maintainer=The blobtool authors
sentence=Update a neural network without reflashing the firmware.
paragraph=Signed delta updates of one model, safe across power cuts. For 32-bit boards.
category=Data Storage
url=
architectures=*
includes=blob_receiver.h,blob_link.h
"""

_KEYS_HEADER = """\
/* The public keys that this firmware trusts. Written by `blobtool sources --trust`. */
#ifndef BLOB_KEYS_H
#define BLOB_KEYS_H

#include "blob_crypto.h"

static const uint8_t blob_keys[][BLOB_KEY_SIZE] = {{
{keys}}};

/* For blob_config.keys. */
#define BLOB_TRUSTED_KEYS {{{names}}}

#endif
"""


def receiver_files(keys: Sequence[PublicKey], *, arduino: bool = False) -> dict[str, bytes]:
    """The content of each file, by its relative path."""
    root = firmware_folder()
    # Arduino compiles all that is under src/, and looks for headers only at its top.
    headers = "src" if arduino else "include"
    files = {
        path.relative_to(root).as_posix(): read_file(path) for path in root.glob("src/**/*.[ch]")
    }
    for path in *root.glob("include/*.h"), *root.glob("adapters/*.h"):
        files[f"{headers}/{path.name}"] = read_file(path)
    if keys:
        files[f"{headers}/blob_keys.h"] = _keys_header(keys).encode()
    if arduino:
        files["library.properties"] = _PROPERTIES.format(version=version("blobtool")).encode()
    else:
        files["CMakeLists.txt"] = read_file(root / "CMakeLists.txt")
    return files


def write_folder(folder: Path, files: Mapping[str, bytes], *, force: bool = False) -> None:
    """Write the files that are missing. One that differs is the user's, unless `force`."""
    wanted = {folder / name: data for name, data in files.items()}
    try:
        changed = {p: data for p, data in wanted.items() if not p.exists() or read_file(p) != data}
        if not force and (edited := [path for path in changed if path.exists()]):
            raise BlobtoolError(
                f"{edited[0]} exists and differs. Choose another folder, or use --force."
            )
        for path in changed:
            path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BlobtoolError(
            f"cannot write to {folder}: {error.strerror}. Check the path."
        ) from error
    write_files(changed)


def _keys_header(keys: Sequence[PublicKey]) -> str:
    if len(keys) > _MAX_KEYS:
        raise BlobtoolError(f"a device trusts at most {_MAX_KEYS} keys. Give fewer to --trust.")
    names = ", ".join(f"blob_keys[{number}]" for number in range(len(keys)))
    return _KEYS_HEADER.format(names=names, keys="".join(map(_initializer, keys)))


def _initializer(key: PublicKey) -> str:
    numbers = [f"0x{byte:02x}" for byte in key.point]
    starts = range(0, len(numbers), _BYTES_PER_LINE)
    rows = ",\n     ".join(", ".join(numbers[at : at + _BYTES_PER_LINE]) for at in starts)
    return f"    /* key {key.id} */\n    {{{rows}}},\n"
