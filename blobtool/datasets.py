"""Samples and their labels, from an .npz file or from arrays."""

import io
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count, takewhile
from os import PathLike
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.typing import ArrayLike

from blobtool.errors import BlobtoolError
from blobtool.files import read_file
from blobtool.runtimes.ports import Array

_MOST_BYTES = 2**31 - 1
_HOW_TO_SAVE = "Save it with numpy.savez(FILE, x=samples, y=labels)."
_DAMAGE = zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError, OSError, TokenError


@dataclass(frozen=True)
class Dataset:
    inputs: Sequence[Array]
    """One array for each input of the model. The first axis counts the samples."""
    labels: Array | None = None
    unused: Sequence[str] = ()
    """The names of any other arrays that came with them."""

    def __len__(self) -> int:
        return len(self.inputs[0])


Data = Dataset | str | PathLike[str] | Mapping[str, ArrayLike] | ArrayLike | Sequence[ArrayLike]
"""The path of an .npz, its arrays by name, `x` alone, or `(x, y)`."""


def load_dataset(path: str | PathLike[str]) -> Dataset:
    return _by_name(_read_arrays(Path(path)), str(path))


def read_dataset(path: Path) -> tuple[list[Array], Array | None]:
    """`x`, or `x0`, `x1`... for several inputs, and `y` if it is there."""
    dataset = load_dataset(path)
    return list(dataset.inputs), dataset.labels


def as_dataset(data: Data, inputs: int) -> Dataset:
    """For a model with so many `inputs`. One array more than that holds the labels."""
    if isinstance(data, Dataset):
        return data
    if isinstance(data, str | PathLike):
        return load_dataset(data)
    if isinstance(data, Mapping):
        arrays = {str(name).lower(): _array(values) for name, values in data.items()}
        return _by_name(arrays, "the data")
    if isinstance(data, tuple | list) and len(data) - inputs in (0, 1):
        listed = [_array(values) for values in data]
        return Dataset(listed[:inputs], next(iter(listed[inputs:]), None))
    return Dataset([_array(data)])


def _array(values: object) -> Array:
    try:
        return np.asarray(values)
    except ValueError as error:
        raise BlobtoolError("the samples differ in shape. Give one array, or (x, y).") from error


def _by_name(arrays: Mapping[str, Array], source: str) -> Dataset:
    numbered = takewhile(arrays.__contains__, map("x{}".format, count()))
    names = ["x"] if "x" in arrays else list(numbered)
    if not names:
        found = ", ".join(list(arrays)[:5]) or "nothing"
        raise BlobtoolError(f"{source} has no array called x, only {found}. {_HOW_TO_SAVE}")
    unused = tuple(name for name in arrays if name not in (*names, "y"))
    return Dataset([arrays[name] for name in names], arrays.get("y"), unused)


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
        raise BlobtoolError(f"{path} is not an .npz of numbers. {_HOW_TO_SAVE}") from error
