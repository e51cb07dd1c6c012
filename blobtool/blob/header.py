"""The 32 bytes that say where a blob's sections are. docs/formats/blob.md specifies them."""

import struct
from dataclasses import astuple, dataclass
from enum import IntEnum, IntFlag

from blobtool.errors import BlobtoolError
from blobtool.files import MAX_FILE_SIZE
from blobtool.model import Span, model_format

MAGIC = b"BLOB"
VERSION = 1
START, SIZE = 8, 32
END = START + SIZE

WEIGHTS_ONLY_IDENTIFIER = b"BLBW"
GRAPH_HASH = Span(END, 32)
WOF_OFFSET = 80
"""Where the .wof starts in a weights-only blob."""

_LAYOUT = struct.Struct("<4s4B6I")


class Form(IntEnum):
    WHOLE = 0
    WEIGHTS_ONLY = 1
    RAW = 2
    """A file's bytes in place, then a trailer: for --raw, and for ONNX and ExecuTorch."""
    GRAPH = 3
    """No blob, but the weightless model that goes with a weights-only one."""


class Flags(IntFlag):
    ARCHIVE_MOVED = 1
    DECLARES_TRAINABLE = 2


class DamagedBlob(BlobtoolError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"the blob is cut off or damaged: {cause}. Copy it or pack it again.")


class NewerBlob(BlobtoolError):
    def __init__(self, what: str) -> None:
        super().__init__(f"the blob has {what}, which this blobtool does not know. Upgrade it.")


@dataclass(frozen=True)
class Header:
    """Only `table` is a position. So a graph that grows changes nothing else here."""

    form: int
    flags: int
    padding: int
    """Bytes between the graph, or the file that is kept in place, and the table."""
    table: int
    count: int
    table_size: int
    weights_size: int
    records_size: int
    archive_size: int

    @property
    def weights(self) -> Span:
        return Span(self.table + self.table_size, self.weights_size)

    @property
    def records(self) -> Span:
        return Span(self.weights.end, self.records_size)

    @property
    def archive(self) -> Span:
        return Span(self.records.end, self.archive_size)

    @property
    def blob_size(self) -> int:
        return self.archive.end + (SIZE if self.form == Form.RAW else 0)

    def to_bytes(self) -> bytes:
        require_size(self.blob_size)
        return _LAYOUT.pack(MAGIC, VERSION, *astuple(self))


def require_size(size: int) -> None:
    if size > MAX_FILE_SIZE:
        raise BlobtoolError(
            f"the blob would be over the limit of {MAX_FILE_SIZE:,} bytes. "
            "Use a smaller model, --align or --sector."
        )


def find_header(data: bytes) -> Header | None:
    """The header, or None if these bytes are not meant to be a blob."""
    # A raw blob's payload may be anything, so its trailer has the first word.
    if len(data) >= SIZE:
        magic, version, *fields = _LAYOUT.unpack_from(data, len(data) - SIZE)
        trailer = Header(*fields)
        if magic == MAGIC and trailer.form == Form.RAW and trailer.blob_size == len(data):
            return _require_known(trailer, version)
    is_weights_only = data[4:8] == WEIGHTS_ONLY_IDENTIFIER
    if data[START : START + 4] != MAGIC or not (is_weights_only or model_format(data)):
        return None
    if len(data) < END:
        raise DamagedBlob("it ends inside its header")
    _, version, *fields = _LAYOUT.unpack_from(data, START)
    header = _require_known(Header(*fields), version)
    if header.form == Form.RAW or is_weights_only != (header.form == Form.WEIGHTS_ONLY):
        raise DamagedBlob("its header and its first bytes disagree on its form")
    if header.table - header.padding < (WOF_OFFSET + 8 if is_weights_only else END):
        raise DamagedBlob("its table overlaps its header")
    if header.blob_size > len(data):
        raise DamagedBlob(f"it should have {header.blob_size:,} bytes, but has {len(data):,}")
    return header


def _require_known(header: Header, version: int) -> Header:
    if version != VERSION:
        raise NewerBlob(f"format version {version}")
    if header.form > max(Form):
        raise NewerBlob(f"form {header.form}")
    if header.flags & ~sum(Flags):
        raise NewerBlob(f"the flags {header.flags:#04x}")
    if header.padding > header.table:
        raise DamagedBlob("its header contradicts itself")
    return header
