"""Ten general-purpose delta tools, each as a function from old and new bytes to a patch."""

import io
import lzma
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import bsdiff4
import detools
import hdiffpatch
import numpy as np
import zstandard


class Peer(NamedTuple):
    name: str
    make: Callable[[bytes, bytes], bytes]
    fits_microcontroller: bool = False
    """Whether its applier needs only a few KB of RAM."""


def _detools(compression: str, old: bytes, new: bytes) -> bytes:
    with io.BytesIO() as output:
        detools.create_patch(*map(io.BytesIO, (old, new)), output, compression=compression)
        return output.getvalue()


def _zstd(old: bytes, new: bytes) -> bytes:
    prefix = zstandard.ZstdCompressionDict(old, zstandard.DICT_TYPE_RAWCONTENT)
    return zstandard.ZstdCompressor(19, prefix).compress(new)


def _xz_after(operation: np.ufunc, old: bytes, new: bytes) -> bytes:
    values, shared = np.frombuffer(new, np.uint8).copy(), min(len(old), len(new))
    values[:shared] = operation(values[:shared], np.frombuffer(old, np.uint8, shared))
    return lzma.compress(values.data)


_TINYUZ = hdiffpatch.TuzConfig(dict_size=4096)
PEERS = (
    Peer("detools-heatshrink", partial(_detools, "heatshrink"), True),
    Peer("hpatchlite-tuz-4k", partial(hdiffpatch.diff_lite, compression=_TINYUZ), True),
    Peer("bsdiff", bsdiff4.diff),
    Peer("detools-lzma", partial(_detools, "lzma")),
    Peer("hdiffpatch-lzma", partial(hdiffpatch.diff, compression="lzma")),
    Peer("hdiffpatch-zstd", partial(hdiffpatch.diff, compression="zstd")),
    Peer("zstd-patch-from", _zstd),
    Peer("xor-xz", partial(_xz_after, np.bitwise_xor)),
    Peer("subtract-xz", partial(_xz_after, np.subtract)),
    Peer("xz-alone", lambda _, new: lzma.compress(new)),
)
