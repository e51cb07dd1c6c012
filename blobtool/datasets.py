"""Samples and their targets in an .npz file."""

import io
import zipfile
import zlib
from itertools import count, takewhile
from pathlib import Path
from tokenize import TokenError

import numpy as np

from blobtool.errors import BlobtoolError
from blobtool.files import read_file
from blobtool.runtimes.ports import Array

_MOST_BYTES = 2**31 - 1
_HOW = "Save it with numpy.savez(FILE, x=samples, y=labels)."
_DAMAGE = zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError, OSError, TokenError


def read_dataset(path: Path) -> tuple[list[Array], Array | None]:
    """`x`, or `x0`, `x1`... for several inputs, and `y` if it is there."""
    arrays = _read_arrays(path)
    numbered = takewhile(arrays.__contains__, map("x{}".format, count()))
    names = ["x"] if "x" in arrays else list(numbered)
    if not names:
        found = ", ".join(list(arrays)[:5]) or "nothing"
        raise BlobtoolError(f"{path} has no array called x, only {found}. {_HOW}")
    return [arrays[name] for name in names], arrays.get("y")


def _read_arrays(path: Path) -> dict[str, Array]:
    data = read_file(path, _MOST_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
                raise BlobtoolError(f"{path} holds over 2 GiB. Give fewer samples.")
            return {
                name.removesuffix(".npy").lower(): np.lib.format.read_array(archive.open(name))
                for name in archive.namelist()
            }
    except (*_DAMAGE, MemoryError) as error:
        raise BlobtoolError(f"{path} is not an .npz of numbers. {_HOW}") from error
