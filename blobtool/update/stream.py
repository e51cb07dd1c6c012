"""An update's bytes: release, plan, patch. docs/formats/update.md is the specification."""

import hashlib
import struct

from blobtool.errors import BlobtoolError
from blobtool.release import Release, release_size

_VERSION = 1
_MAGIC = b"BPLN"
_PREFIX = struct.Struct("<4sBB")  # magic, version, size
_TAG_SIZE = 8
_MOST_MARKS = 33 * 8
_SMALLEST_PLAN = _PREFIX.size + _TAG_SIZE
_LARGEST_PLAN = _SMALLEST_PLAN + _TAG_SIZE + 1 + _MOST_MARKS // 8
_SMALLEST_SECTOR = 128

ENVELOPE_START = _PREFIX.pack(_MAGIC, 2, 30)
"""An encrypted update has an envelope in the plan's place: a plan of version 2, of 30 bytes."""


class UpdateError(BlobtoolError):
    """The parts of an update or of a factory image do not belong together."""


def build_update(
    release: bytes,
    patch: bytes = b"",
    *,
    target: bytes | None = None,
    result: bytes | None = None,
    sector_size: int = _SMALLEST_SECTOR,
) -> bytes:
    """Join a release and its patch. A release that clears or retires has none.

    `target` is the blob in the slot that the update will overwrite, and `result` the new blob.
    Given both, the device is told which sectors it need not rewrite. `sector_size`, the slot's
    smallest, only makes that shorter to say.
    """
    installs = _whole_release(release).action == "install"
    if installs != bool(patch):
        raise UpdateError(
            "a release that installs a model needs a patch. Make one with `blobtool diff`."
            if installs
            else "this release installs no model, so send it without a patch."
        )
    if not patch:
        return release
    marks = _marks(target, result, sector_size) if target and result else b""
    return release + _plan(hashlib.sha256(patch).digest(), marks) + patch


def update_prefix(release: bytes, patch_sha256: str) -> bytes:
    """What `build_update` puts before the patch, for a server that streams the patch itself."""
    _whole_release(release)
    return release + _plan(bytes.fromhex(patch_sha256), b"")


def is_encrypted(update: bytes) -> bool:
    return update.startswith(ENVELOPE_START, release_size(update))


def split_update(update: bytes) -> tuple[bytes, bytes]:
    """The release and the patch of a plain update."""
    Release.parse(update)
    if is_encrypted(update):
        raise UpdateError("the update is encrypted, so its patch cannot be read without the key.")
    size = release_size(update)
    release, rest = update[:size], update[size:]
    if not rest.startswith(_MAGIC):
        return release, rest
    damaged = UpdateError("the update is damaged or cut off. Export it again.")
    if len(rest) < _SMALLEST_PLAN:
        raise damaged
    _, version, size = _PREFIX.unpack_from(rest)
    if version != _VERSION:
        raise UpdateError(f"the update's plan has format version {version}. Upgrade blobtool.")
    patch = rest[size:]
    named = rest[_PREFIX.size : _SMALLEST_PLAN] == hashlib.sha256(patch).digest()[:_TAG_SIZE]
    if not named or not _SMALLEST_PLAN <= size <= _LARGEST_PLAN:
        raise damaged
    return release, patch


def _whole_release(release: bytes) -> Release:
    parsed = Release.parse(release)
    if release_size(release) != len(release):
        raise UpdateError("other bytes follow the release. Give the release alone.")
    return parsed


def _plan(patch_digest: bytes, marks: bytes) -> bytes:
    size = _SMALLEST_PLAN + len(marks)
    return _PREFIX.pack(_MAGIC, _VERSION, size) + patch_digest[:_TAG_SIZE] + marks


def _marks(target: bytes, result: bytes, sector_size: int) -> bytes:
    """One bit for each granule that both blobs have in full and alike; nothing if none is."""
    shared = min(len(target), len(result))
    shift = max(sector_size, _SMALLEST_SECTOR).bit_length() - 1
    while shared >> shift > _MOST_MARKS:
        shift += 1
    granules = (slice(index << shift, index + 1 << shift) for index in range(shared >> shift))
    bits = sum(1 << index for index, part in enumerate(granules) if target[part] == result[part])
    if not bits:
        return b""
    tag = hashlib.sha256(target).digest()[:_TAG_SIZE]
    return tag + bytes([shift]) + bits.to_bytes((bits.bit_length() + 7) // 8, "little")
