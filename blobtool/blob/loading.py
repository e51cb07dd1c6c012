"""Gets a blob out of whatever a user keeps a model in."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from blobtool.blob import wof
from blobtool.blob.blob import Blob
from blobtool.blob.header import find_header
from blobtool.blob.inputs import MAX_EXPANDED_SIZE, extract_model, read_input
from blobtool.blob.join import join_wof
from blobtool.blob.options import PackOptions
from blobtool.blob.packing import pack, pack_like, unpack
from blobtool.errors import BlobtoolError


def as_blob(
    data: bytes | Path | str,
    like: Blob | PackOptions | None = None,
    *,
    limit: int = MAX_EXPANDED_SIZE,
    may_run: bool = True,
    warn: Callable[[str], None] = lambda message: None,
) -> Blob:
    """A blob as it is, or a model packed like `like`. No archive may expand past `limit` bytes.

    `may_run` and `warn` are as for `pack_like`.
    """
    if isinstance(data, Path | str):
        data = read_input(Path(data))
    options = like.options if isinstance(like, Blob) else like or PackOptions()
    if not options.raw:
        data = extract_model(data, limit)
    if find_header(data):
        return Blob.parse(data)
    if isinstance(like, Blob):
        return pack_like(data, like, may_run=may_run, warn=warn)
    return pack(data, options)


def load_blob(
    path: Path | str,
    like: Blob | PackOptions | Path | str | None = None,
    *,
    warn: Callable[[str], None] = lambda message: None,
) -> Blob:
    """`as_blob` for a file, a folder, or `-` for standard input. `like` may be a path too."""
    if isinstance(like, Path | str):
        like = load_blob(like)
    data = read_input(Path(path))
    with naming(Path(path)):
        return as_blob(data, like, warn=warn)


def load_source(path: Path, graph: Path | None, raw: bool = False) -> tuple[bytes, Blob | None]:
    """What `pack` should be given for this file, and the file as a blob if it is one."""
    data = read_input(path)
    structure = None
    if graph:
        structure = read_input(graph)
        with naming(graph):
            structure = extract_model(structure)
    with naming(path):
        if structure and data.startswith(wof.MAGIC):
            return join_wof(data, structure), None
        data = data if raw else extract_model(data)
        blob = Blob.parse(data) if find_header(data) else None
        if not structure:
            return data, blob
        if not blob or not blob.options.weights_only:
            raise BlobtoolError("this has its own graph. Drop --graph.")
        return unpack(blob, structure), blob


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Start any refusal with the name of the file that it is about."""
    try:
        yield
    except BlobtoolError as error:
        error.args = (f"{'standard input' if str(path) == '-' else path}: {error}",)
        raise
