"""The firmware's decoder, and the encoder that is built on its model. Sources are in native/."""

from typing import NewType

from typing_extensions import Buffer

Session = NewType("Session", object)

def start(
    base: bytes, result: bytes, window: int, codec: int, stretches: Buffer, marks: Buffer, /
) -> Session:
    """`stretches` are uint32 triples: the start, end and stride of addresses to index.

    `marks` are ascending result offsets, as doubles. Each is replaced by the bits spent up to it.
    """

def encode(session: Session, script: Buffer, steps: Buffer, end: int, /) -> float:
    """Follow a uint32 script, then code plain bytes up to `end`. Returns the bits spent."""

def trial(session: Session, script: Buffer, steps: Buffer, end: int, limit: float, /) -> float:
    """What `encode` would spend. Infinite if it would fail, and perhaps if over `limit`."""

def memory(session: Session, /) -> tuple[int, tuple[int, int, int], bytes]:
    """The result bytes made, the three recent sources, and the templates as uint32."""

def find(session: Session, position: int, near: int, most: int, /) -> tuple[int, int]:
    """The base offset and length of a long match for the result's bytes at `position`."""

def finish(session: Session, /) -> bytes: ...
def add_steps(
    values: Buffer, counts: Buffer, exponent: int, fraction_bits: int, exponent_bits: int, /
) -> None:
    """Add count × 2^exponent to each float, in place. Both arrays hold 32-bit words."""

def choose_taps(
    gram: Buffer,
    products: Buffer,
    energies: Buffer,
    prices: Buffer,
    width: int,
    reach: int,
    floor: float,
    taps: Buffer,
    /,
) -> float:
    """Fill in `taps` for the last rows of those in `gram`. All are float32. See native/taps.h."""

def read_stream(stream: Buffer, /) -> tuple[bytes, bytes] | None:
    """An Ethos-U weight stream's values and outer runs, as int32. See native/encoder.h."""

def read_header(start: bytes, /) -> tuple[int, int, int, int, int, int, bytes, bytes]:
    """The status, then the members of blob_patch_header."""

def decode(base: bytes, patch: bytes, /) -> bytes | None:
    """None if the patch is damaged. Hashes are not checked."""

def verify(base: bytes, patch: bytes, result: bytes, /) -> bool:
    """Whether `decode` would give this result."""
