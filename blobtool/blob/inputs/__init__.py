"""Finds the model in a file, deciding by content and never by name."""

from pathlib import Path

from blobtool.blob.header import find_header
from blobtool.blob.inputs.archives import expand, model_in_folder
from blobtool.blob.inputs.c_array import array_in_source
from blobtool.blob.inputs.foreign import is_text, refusal
from blobtool.errors import BlobtoolError
from blobtool.files import read_file
from blobtool.formats import format_of
from blobtool.text import decode_text

__all__ = ["MAX_EXPANDED_SIZE", "extract_model", "read_input"]

MAX_EXPANDED_SIZE = 256 << 20
MAX_NESTING = 4


def read_input(path: Path) -> bytes:
    """The bytes of a file or of standard input, or those of the model in an nnpackage folder."""
    return model_in_folder(path) if path.is_dir() else read_file(path)


def extract_model(data: bytes, limit: int = MAX_EXPANDED_SIZE) -> bytes:
    """The model or blob in these bytes, taken out of any archives and C source around it."""
    for _ in range(MAX_NESTING + 1):
        if format_of(data) or find_header(data):
            return data
        inner = expand(data, limit)
        if inner is None and is_text(data):
            inner = array_in_source(decode_text(data))
        if inner is None:
            raise refusal(data)
        data = inner
    raise BlobtoolError(f"archives are nested over {MAX_NESTING} deep. Take the model out first.")
