"""Gets a blob out of whatever a user keeps a model in."""

from pathlib import Path

from blobtool.blob.blob import Blob
from blobtool.blob.header import find_header
from blobtool.blob.inputs import MAX_EXPANDED_SIZE, extract_model, read_input
from blobtool.blob.options import PackOptions
from blobtool.blob.packing import pack, pack_like
from blobtool.errors import BlobtoolError


def as_blob(
    data: bytes, like: Blob | PackOptions | None = None, *, limit: int = MAX_EXPANDED_SIZE
) -> Blob:
    """A blob as it is, or a model packed like `like`. No archive may expand past `limit` bytes."""
    options = like.options if isinstance(like, Blob) else like or PackOptions()
    if not options.raw:
        data = extract_model(data, limit)
    if find_header(data):
        return Blob.parse(data)
    return pack_like(data, like) if isinstance(like, Blob) else pack(data, options)


def load_blob(path: Path | str, like: Blob | PackOptions | None = None) -> Blob:
    """`as_blob` for a file, an nnpackage folder, or `-` for standard input."""
    data = read_input(Path(path))
    try:
        return as_blob(data, like)
    except BlobtoolError as error:
        error.args = (f"{'standard input' if str(path) == '-' else path}: {error}",)
        raise
