"""Signing a release, here or elsewhere, and checking its signature."""

import base64
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature

from blobtool.release.errors import SignatureError
from blobtool.release.keys import PrivateKey, PublicKey
from blobtool.release.release import SIGNATURE_SIZE, Release
from blobtool.text import decode_text


def sign(release: Release, key: PrivateKey) -> Release:
    signature = key.sign(message_to_sign(release, key.public))
    return replace(release, key_id=key.public.id, signature=signature)


def message_to_sign(release: Release, key: PublicKey) -> bytes:
    """What an outside signer must sign, by ECDSA with SHA-256."""
    return replace(release, key_id=key.id).message()


def attach_signature(release: Release, key: PublicKey, signature: bytes) -> Release:
    """Add a signature made elsewhere: DER or r then s, in binary, hex or base64. It is checked."""
    message = message_to_sign(release, key)
    for candidate in _possible_signatures(signature):
        if key.accepts(message, candidate):
            return replace(release, key_id=key.id, signature=candidate)
    raise SignatureError(
        f"the signature is not key {key.id}'s for this release. Sign the prepared bytes by "
        "ECDSA with SHA-256, and attach it with the same model and options."
    )


def verify(release: Release, trusted: Iterable[PublicKey]) -> PublicKey:
    """Return the trusted key that signed the release, or raise SignatureError."""
    if release.key_id is None or release.signature is None:
        raise SignatureError("the release is not signed. Sign it with `blobtool sign --key`.")
    keys = {key.id: key for key in trusted}
    if release.key_id not in keys:
        wanted = " or ".join(keys) or "a trusted one"
        raise SignatureError(
            f"the release is signed by key {release.key_id}, not by {wanted}. "
            "Sign it with a trusted key."
        )
    if not keys[release.key_id].accepts(release.message(), release.signature):
        raise SignatureError("the release was changed after it was signed. Get a fresh copy.")
    return keys[release.key_id]


def _possible_signatures(data: bytes) -> Iterator[bytes]:
    """Every way to read the bytes as a signature. Only the right one can verify."""
    for binary in data, *_decoded_text(data):
        if len(binary) == SIGNATURE_SIZE:
            yield binary
        with suppress(ValueError, OverflowError):
            r, s = decode_dss_signature(binary)
            yield r.to_bytes(32) + s.to_bytes(32)


def _decoded_text(data: bytes) -> Iterator[bytes]:
    text = "".join(decode_text(data).split()).strip("\"'")
    with suppress(ValueError):
        yield bytes.fromhex(text.replace(":", "").removeprefix("0x"))
    with suppress(ValueError):
        yield base64.urlsafe_b64decode(text + "==")
