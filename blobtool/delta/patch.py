"""Making and applying whole patches, and loading the blobs on their two sides."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

from blobtool.blob import Blob, PackOptions, as_blob, is_blob, load_blob
from blobtool.blob.inputs import read_input
from blobtool.blob.loading import naming
from blobtool.delta import _codec
from blobtool.delta.ethos_u.commands import programs
from blobtool.delta.header import (
    PatchError,
    PatchHeader,
    Profile,
    WrongBase,
    check_profile,
    read_header,
    write_header,
)

if TYPE_CHECKING:
    from blobtool.delta.body import Body

_TWO_SLOTS = Profile()


def useful_codec(blob: Blob) -> int:
    """The highest codec that can make a patch to this blob smaller."""
    return 2 if programs(blob) else 1


def diff(old: Blob | None, new: Blob, profile: Profile = _TWO_SLOTS) -> bytes:
    """The patch from `old` to `new`, or without `old` the full image. It has been applied once.

    Of the codecs up to the profile's, it is in the one that makes it smallest.
    """
    from blobtool.delta.body import encode_bodies, smallest  # Applying does without numpy.

    check_profile(profile)
    return sealed(old, new, smallest(encode_bodies(old, new, profile)))


def sealed(old: Blob | None, new: Blob, body: "Body") -> bytes:
    """Put the header on a body, and prove that the device's decoder makes `new` from it."""
    base = (old.sha256, len(old.data), old.options.to_bytes()) if old else None
    result = new.sha256, len(new.data)
    patch = write_header(body.profile, len(body.data), result, base) + body.data
    if not _codec.verify(old.data if old else b"", patch, new.data):
        raise PatchError(
            "the patch that was made does not give the new blob, so it was dropped. "
            "This is a fault in blobtool: please report it with both files."
        )
    return patch


def apply(old: bytes | None, patch: bytes) -> bytes:
    """The blob that a patch makes. Both hashes are checked. A full image ignores `old`."""
    header = _whole_header(patch)
    base = (old or b"") if header.base else b""
    if header.base and (found := hashlib.sha256(base).hexdigest()) != header.base:
        given = f"not {found[:12]}" if base else "and none was given"
        raise WrongBase(
            f"the patch is for another base: {header.base[:12]}, {given}. "
            "Give that version, or make a patch from this one."
        )
    result = _codec.decode(base, patch)
    if result is None or hashlib.sha256(result).hexdigest() != header.result:
        raise PatchError("the patch is damaged. Copy it again, or make it again.")
    return result


def describe_patch(patch: bytes) -> dict[str, object]:
    """What `inspect` shows. The body is not decoded, because that needs the base."""
    header = _whole_header(patch)
    return {
        "kind": "delta" if header.base else "full",
        "sha256": hashlib.sha256(patch).hexdigest(),
        "size": len(patch),
        "base": header.base,
        "base_size": header.base_size,
        "result": header.result,
        "result_size": header.result_size,
        "codec": header.codec,
        "memory": header.memory,
        "window": header.window,
    }


def _whole_header(patch: bytes) -> PatchHeader:
    header = read_header(patch)
    size = header.header_size + header.body_size
    if len(patch) != size:
        flaw = "cut off" if len(patch) < size else "damaged"
        raise PatchError(
            f"the patch is {flaw}: it has {len(patch):,} bytes and should have {size:,}. "
            "Copy it again, or make it again."
        )
    return header


def load_pair(old_path: Path, new_path: Path, raw: bool = False) -> tuple[Blob, Blob]:
    """A model is packed with the options of the blob on the other side."""
    after = read_input(new_path)
    with naming(new_path):
        new = Blob.parse(after) if is_blob(after) else None
    old = load_blob(old_path, new.options if new else PackOptions(raw=raw))
    with naming(new_path):
        return old, new or as_blob(after, old)


def load_base(path: Path, header: PatchHeader) -> Blob:
    """A model is packed as the patch's base was."""
    return load_blob(path, PackOptions.from_bytes(header.base_options))
