"""The receiver's C sources, laid out for a user's build."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from blobtool.errors import BlobtoolError
from blobtool.files import read_file, write_files
from blobtool.release import PublicKey

_MAX_KEYS = 2
_BYTES_PER_LINE = 13
_SECRET_FILE = "blob_decryption_key.h"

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

_DECRYPTION_HEADER = """\
/* The secret that decrypts updates. Written by `blobtool sources --decrypt`. Do not commit it. */
#ifndef BLOB_DECRYPTION_KEY_H
#define BLOB_DECRYPTION_KEY_H

#include "blob_decryption.h"

static const uint8_t blob_decryption_key[BLOB_SECRET_SIZE] =
    {secret};

/* For blob_decryption_init. */
#define BLOB_DECRYPTION_KEY blob_decryption_key

#endif
"""

# For each layout, the files of firmware/ that it adds, and the folders that they go to.
_CMAKE = {"CMakeLists.txt": "."}
_OTA = {"ports/ota/*": "ota", "ports/ota/blob_ota.h": "include"}
_LAYOUTS = {
    "cmake": _CMAKE,
    "pico": _CMAKE | {"ports/flash/blob_pico_flash.h": "include"},
    "stm32-hal": _CMAKE | {"ports/flash/blob_stm32_flash.h": "include"},
    "zephyr": _OTA | {"ports/zephyr/*": "zephyr"},
    "esp-idf": _OTA
    | {"ports/esp-idf/*": ".", "ports/esp-idf/*.[ch]": "esp-idf"}
    | {"ports/flash/blob_esp_flash.h": "include"},
    "arduino": {"ports/flash/blob_esp_flash.h": "include"},
}
_COMMON = dict.fromkeys(["include/*.h", "adapters/*.h", "ports/runtimes/*.h"], "include")


def receiver_files(
    keys: Sequence[PublicKey], *, sdk: str = "cmake", secret: bytes | None = None
) -> dict[str, bytes]:
    """The content of each file, by its relative path. `secret` decrypts updates."""
    root = firmware_folder()
    folders = {path: path.parent.relative_to(root) for path in root.glob("src/**/*.[ch]")}
    for pattern, folder in (_COMMON | _LAYOUTS[sdk]).items():
        folders |= dict.fromkeys(root.glob(pattern), Path(folder))
    files = {(folder / path.name).as_posix(): read_file(path) for path, folder in folders.items()}
    if keys:
        files["include/blob_keys.h"] = _keys_header(keys).encode()
    if secret:
        files[f"include/{_SECRET_FILE}"] = _DECRYPTION_HEADER.format(secret=_array(secret)).encode()
    if sdk == "arduino":
        # Arduino compiles all that is under src/, and looks for headers only at its top.
        files = {name.replace("include/", "src/"): data for name, data in files.items()}
        files["library.properties"] = _PROPERTIES.format(version=version("blobtool")).encode()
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
    secret = {path: changed.pop(path) for path in list(changed) if path.name == _SECRET_FILE}
    write_files(secret, private=True)
    write_files(changed)


def _keys_header(keys: Sequence[PublicKey]) -> str:
    if len(keys) > _MAX_KEYS:
        raise BlobtoolError(f"a device trusts at most {_MAX_KEYS} keys. Give fewer to --trust.")
    names = ", ".join(f"blob_keys[{number}]" for number in range(len(keys)))
    arrays = (f"    /* key {key.id} */\n    {_array(key.point)},\n" for key in keys)
    return _KEYS_HEADER.format(names=names, keys="".join(arrays))


def _array(data: bytes) -> str:
    numbers = [f"0x{byte:02x}" for byte in data]
    starts = range(0, len(numbers), _BYTES_PER_LINE)
    rows = ",\n     ".join(", ".join(numbers[at : at + _BYTES_PER_LINE]) for at in starts)
    return f"{{{rows}}}"


def firmware_folder() -> Path:
    """The receiver's C sources: inside the package in a wheel, at the top of a checkout."""
    package = Path(__file__).parent
    shipped = package / "_firmware"
    return shipped if shipped.is_dir() else package.parent / "firmware"
