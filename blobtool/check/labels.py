"""Finds the class names that travel with a model."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterator

from blobtool.blob import Blob
from blobtool.text import decode_text

_NAME = re.compile(r"label|class|categor", re.IGNORECASE)
_LARGEST = 4 << 20
_MOST_FILES = 8


def labels_of(blob: Blob) -> list[list[str]]:
    """Each list of labels among the blob's keys, its attachments and the model's appended zip."""
    named = {**dict(_zipped(blob)), **blob.attachments, **blob.keys}
    found = (_as_labels(named[name]) for name in sorted(named) if _NAME.search(name))
    return [labels for labels in found if labels]


def _zipped(blob: Blob) -> Iterator[tuple[str, bytes]]:
    try:
        with zipfile.ZipFile(io.BytesIO(blob.data)) as archive:
            for name in list(filter(_NAME.search, archive.namelist()))[:_MOST_FILES]:
                with archive.open(name) as member:
                    yield name, member.read(_LARGEST)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError):
        return  # Most models have no archive, and one that cannot be read names no classes.


def _as_labels(value: object) -> list[str]:
    if isinstance(value, bytes | memoryview):
        value = decode_text(bytes(value))
    if isinstance(value, str):
        value = _parsed(value.strip())
    if isinstance(value, list | tuple | dict):
        return [label for item in value if (label := str(item).strip())]
    return []


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text.split("\n" if "\n" in text else ",")
