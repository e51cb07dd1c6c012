"""The patch header: what a patch is for, and what it needs of a decoder.

Two whole SHA-256 hashes are 64 of its 75 or so bytes. They let a patch be checked with nothing
beside it, and are why the smallest patches can be larger than those of a tool without hashes.
"""

from dataclasses import dataclass

from blobtool.delta import _codec
from blobtool.errors import BlobtoolError

FIRST_CODEC, LATEST_CODEC = 1, 2
MEMORY = 3072
_MAGIC = b"\xb7P"
_HEADER_MAX = 160
_HAS_BASE, _HAS_OPTIONS = 1, 2
_DONE, _NEED_INPUT, _FOREIGN, _NEWER = 0, 1, -1, -2


class PatchError(BlobtoolError):
    """A patch that cannot be made, read or applied."""


class WrongBase(PatchError):
    """A sound patch, for another base than the one given."""


@dataclass(frozen=True)
class Profile:
    """What a device's decoder can do: its highest codec, bytes of state, and window.

    A window of 0 means two slots. With one slot it is a power of two: how far behind the byte
    being made the base and the result can still be read.
    """

    codec: int = FIRST_CODEC
    memory: int = MEMORY
    window: int = 0


@dataclass(frozen=True)
class PatchHeader:
    codec: int
    memory: int
    window: int
    base: str | None
    result: str
    base_size: int
    result_size: int
    header_size: int
    body_size: int
    base_options: bytes
    """How the base was packed, so that it can be packed again from its model."""


def check_profile(profile: Profile) -> None:
    if profile.codec < FIRST_CODEC or profile.memory < MEMORY:
        raise PatchError(
            f"no patch suits codec {profile.codec} with {profile.memory} bytes of memory. "
            f"The least is codec {FIRST_CODEC} with {MEMORY} bytes."
        )
    window = profile.window
    if window and (window & (window - 1) or not 2 <= window < 2**31):
        raise PatchError(f"a window of {window} bytes is not a power of two. Try 4096.")


def is_patch(data: bytes) -> bool:
    # A model starts with a 4-byte offset, which is never odd as this magic's first byte is.
    return data[:2] == _MAGIC


def write_header(
    profile: Profile, body_size: int, result: tuple[str, int], base: tuple[str, int, bytes] | None
) -> bytes:
    """`result` is a hash and a size, and `base` has its pack options as well."""
    flags = max(profile.window.bit_length() - 1, 0) << 3
    rest = _number(body_size) + _number(result[1]) + bytes.fromhex(result[0])
    if base:
        sha256, size, options = base
        growth = result[1] - size
        flags |= _HAS_BASE
        rest += _number(2 * growth if growth >= 0 else ~(2 * growth)) + bytes.fromhex(sha256)
        if options:
            flags |= _HAS_OPTIONS
            rest += bytes([len(options)]) + options
    return _MAGIC + bytes([profile.codec, MEMORY // 256, flags]) + rest


def _number(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _number(value >> 7)


def read_header(patch: bytes) -> PatchHeader:
    """Read the header from a patch, or from its first 160 bytes."""
    fields = _codec.read_header(bytes(patch[:_HEADER_MAX]))
    status, header_size, body_size, base_size, result_size, window, base, result = fields
    if status != _DONE:
        raise PatchError(_complaint(status, patch))
    return PatchHeader(
        codec=patch[2],
        memory=patch[3] * 256,
        window=window,
        base=base.hex() if base_size else None,
        result=result.hex(),
        base_size=base_size,
        result_size=result_size,
        header_size=header_size,
        body_size=body_size,
        base_options=_options(patch, header_size) if patch[4] & _HAS_OPTIONS else b"",
    )


def _options(patch: bytes, header_size: int) -> bytes:
    at = 5
    for numbers in (2, 1) if patch[4] & _HAS_BASE else (2,):
        for _ in range(numbers):
            while patch[at] > 127:
                at += 1
            at += 1
        at += 32
    return bytes(patch[at + 1 : header_size])


def _complaint(status: int, patch: bytes) -> str:
    if not patch:
        return "the patch is empty. Make it again with `blobtool diff`."
    if status == _FOREIGN:
        return "this is not a patch. Give a file that `blobtool diff` made."
    if status == _NEWER:
        return (
            f"the patch needs codec {patch[2]} with {patch[3] * 256} bytes of memory, and this "
            f"blobtool has codecs up to {LATEST_CODEC}. Upgrade blobtool."
        )
    flaw = "cut off" if status == _NEED_INPUT else "damaged"
    return f"the patch is {flaw} in its header. Copy it again, or make it again."
