"""The form that leaves a file's bytes in place, and appends the records and the header.

ONNX and ExecuTorch models are packed so, and so is any file with --raw. The two cases differ in
their options record, and in that an ONNX model is followed by a marker that makes its runtime
skip the trailer.

A raw blob has a trailer even without keys, to tell it from a file that was given by mistake.
"""

from collections.abc import Callable

from blobtool.blob.header import SIZE, DamagedBlob, Form, Header
from blobtool.blob.records import Record, RecordType, write_records
from blobtool.formats import Format

IN_PLACE_OPTIONS = b"\x05\x01"
"""The options record of a model that keeps its bytes in place without being raw."""
_FIRST_RECORD = write_records([Record(RecordType.OPTIONS, "", IN_PLACE_OPTIONS)])


def write_raw(payload: bytes, records: bytes) -> bytes:
    return _with_trailer(payload, records, lambda size: b"")


def write_in_place(model: bytes, format: Format, records: bytes) -> bytes:
    """`records` has no options."""
    if _FIRST_RECORD in model:
        raise DamagedBlob("it has the start of a blob's trailer, but not its end")
    return _with_trailer(model, _FIRST_RECORD + records, format.skip_marker)


def _with_trailer(payload: bytes, records: bytes, skip_marker: Callable[[int], bytes]) -> bytes:
    zeros = -(len(payload) + len(skip_marker(0))) % 16
    padding = skip_marker(zeros + len(records) + SIZE) + bytes(zeros)
    header = Header(
        Form.RAW, 0, len(padding), len(payload) + len(padding), 0, 0, 0, len(records), 0
    )
    return b"".join([payload, padding, records, header.to_bytes()])
