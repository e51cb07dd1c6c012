"""Reads the keys, files and probe inputs that a user gives to `pack`."""

import io
import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from blobtool.blob.keys import Value
from blobtool.errors import BlobtoolError
from blobtool.files import read_file
from blobtool.text import decode_text

if TYPE_CHECKING:
    from blobtool.runtimes.ports import Array

MAX_KEY_FILE_SIZE = 16 << 20

# A commit's hash, such as 1234e56, is no number.
_NUMBER = re.compile(r"(?!\d\d+e\d+$|\de\d{3})-?(0|[1-9][0-9]{0,18})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_BARE_FRACTION = re.compile(r"-?\.[0-9]+")
_DECIMAL_COMMA = re.compile(r"-?[0-9]+,[0-9]+")


def read_keys(
    file: Path | None, pairs: Iterable[str], warn: Callable[[str], None]
) -> dict[str, Value]:
    """The keys of a JSON file, and over them those that were typed."""
    return (read_key_file(file) if file else {}) | parse_keys(pairs, warn)


def parse_keys(pairs: Iterable[str], warn: Callable[[str], None]) -> dict[str, Value]:
    """Each pair is KEY=VALUE. A value is JSON if it can be, and text otherwise."""
    keys: dict[str, Value] = {}
    for pair in pairs:
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise BlobtoolError(f"--meta {pair} has no value. Write KEY=VALUE, or use --meta-file.")
        if name in keys:
            raise BlobtoolError(f"the key {name} is given twice. Keep one.")
        value = keys[name] = _typed(name, text)
        if isinstance(value, float) and re.fullmatch(r"\d+\.\d+0", text):
            warn(f"{name} is stored as the number {value}. For text, write '{name}=\"{text}\"'.")
        if _DECIMAL_COMMA.fullmatch(text):
            warn(f"{name} is stored as text. Write a number as 0.5, and a list as [0,5].")
    return keys


def _typed(name: str, text: str) -> Value:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if _BARE_FRACTION.fullmatch(text):
        return float(text)
    if not _NUMBER.fullmatch(text) and not text.startswith(("[", "{", '"')):
        return text
    try:
        return _loads(text)
    except (ValueError, RecursionError):
        raise BlobtoolError(
            f"the value of {name} starts like JSON, but is not. Quote it from the shell, as in "
            f'\'{name}=["a", "b"]\'; for text, put it in double quotes.'
        ) from None


def read_key_file(path: Path) -> dict[str, Value]:
    try:
        keys = _loads(decode_text(read_file(path, MAX_KEY_FILE_SIZE)))
    except (ValueError, RecursionError) as error:
        raise BlobtoolError(f"{path} is not valid JSON: {error}. Correct it.") from None
    if not isinstance(keys, dict):
        raise BlobtoolError(f'{path} must hold one object of keys, such as {{"threshold": 0.8}}.')
    return keys


def _loads(text: str) -> Value:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, value in pairs:
            if name in found:
                raise ValueError(f"the key {name} is given twice")
            found[name] = value
        return found

    value: Value = json.loads(text, object_pairs_hook=unique)
    return value


def read_attachments(arguments: Iterable[str]) -> dict[str, bytes]:
    """Each argument is FILE, stored under its own name without the folder, or NAME=FILE."""
    files: dict[str, bytes] = {}
    for argument in arguments:
        name, equals, path = argument.partition("=")
        if not equals or Path(argument).exists():
            name, path = Path(argument).name, argument
        if name in files:
            raise BlobtoolError(f"two files are called {name}. Attach one as NAME=FILE.")
        files[name] = read_file(Path(path))
    return files


def read_array(path: Path) -> "Array":
    import numpy as np

    data = read_file(path)
    try:
        array: Array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    except Exception as error:  # numpy parses the header as Python, which can fail in any way.
        raise BlobtoolError(
            f"{path} is not a whole .npy file of numbers. Save one input with numpy.save."
        ) from error
    return array
