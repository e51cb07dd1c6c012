"""Refuses a file that can be seen to be no usable model, even one that is to be shipped raw."""

import re

from blobtool.blob.inputs.foreign import is_text, stand_in, unread_format
from blobtool.errors import BlobtoolError
from blobtool.formats import format_of
from blobtool.formats.onnx import ONNX
from blobtool.model.archive import END_RECORD, LOCAL_HEADER
from blobtool.model.flatbuffer import Bytes, DamagedModel, Table
from blobtool.model.reader import ModelTooLarge
from blobtool.text import decode_text


def refuse_external_weights(names: tuple[str, ...]) -> None:
    if names:
        raise BlobtoolError(
            f"the weights are not in this file: {names[0]} refers to another one, which would not "
            "be shipped. Export the model as one file, without external data."
        )


def refuse_broken(data: bytes) -> None:
    if not data:
        raise BlobtoolError("the file is empty. Export or copy the model again.")
    if is_text(data) and (what := stand_in(decode_text(data[:4096]))):
        raise BlobtoolError(f"this is {what}.")
    format = format_of(data) if _kind(data) else None
    if format is None:
        _refuse_cut_off(data)
        return
    try:
        graph = format.read(data)
    except ModelTooLarge:
        return  # Such a model can be shipped only raw.
    if not format.may_lack_weights:
        refuse_external_weights(graph.external)


def _refuse_cut_off(data: bytes) -> None:
    """For the formats that are not read, but that say where they end."""
    if re.match(rb"EDL[12][\0\1]\0\0\0", data):
        size = (12 if data[3:4] == b"1" else 16) + int.from_bytes(data[8:12], "little")
        if size > len(data):
            raise DamagedModel(f"it should have {size:,} bytes, but has {len(data):,}")
    elif data[4:8] == b"ORTM" and _kind(data):
        Table.root(data).string(0)  # The runtime's version is the last thing in the file.
    elif data.startswith(LOCAL_HEADER) and END_RECORD not in data[-(1 << 17) :]:
        raise DamagedModel("the zip archive has no end")


def refuse_unlike(data: bytes, parent: Bytes) -> None:
    """The successor of a raw blob is taken unread, so it must at least resemble its parent."""
    refuse_broken(data)
    advice = "If that is meant, pack it with --raw and without --like, and give the blob."
    if (kind := _kind(parent)) and _kind(data) != kind:
        raise BlobtoolError(f"the version before is {kind}, and this is not. {advice}")
    if len(data) < len(parent) and parent[: len(data)] == data:
        raise BlobtoolError(f"this is the version before, cut off at byte {len(data):,}. {advice}")


def _kind(data: Bytes) -> str | None:
    """What kind of model this is. Four letters may be chance, so a flatbuffer needs its root."""
    known = format_of(data)
    if known is not ONNX and data[:3] != b"EDL":
        try:
            Table.root(data)
        except DamagedModel:
            return None
    return known.title if known else unread_format(data)
