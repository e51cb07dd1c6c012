"""Releases: what may run where, who says so, and whether a device will agree."""

from blobtool.release.abilities import Abilities, Failure, Formats, Partition
from blobtool.release.errors import KeyFileError, NewerReleaseError, ReleaseError, SignatureError
from blobtool.release.from_blob import needs_of, release_of
from blobtool.release.keys import PrivateKey, PublicKey, load_private_key, load_public_key
from blobtool.release.needs import Needs, split_operators
from blobtool.release.release import (
    MAX_RELEASE_SIZE,
    Release,
    is_release,
    load_release,
    release_size,
)
from blobtool.release.signing import attach_signature, message_to_sign, sign, verify

__all__ = [
    "MAX_RELEASE_SIZE",
    "Abilities",
    "Failure",
    "Formats",
    "KeyFileError",
    "Needs",
    "NewerReleaseError",
    "Partition",
    "PrivateKey",
    "PublicKey",
    "Release",
    "ReleaseError",
    "SignatureError",
    "attach_signature",
    "is_release",
    "load_private_key",
    "load_public_key",
    "load_release",
    "message_to_sign",
    "needs_of",
    "release_of",
    "release_size",
    "sign",
    "split_operators",
    "verify",
]
