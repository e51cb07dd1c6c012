"""Encrypted updates, and the keys for them. docs/formats/update.md is the specification.

The release stays in clear. All that follows it is cut into pieces, and each is sealed with
AES-256-GCM, so that a device can check a piece before it uses it, and can resume at any piece.

Nothing here is random. An update's nonce is a keyed hash of the whole plain update, so the same
update always gives the same bytes, and any other gets other nonces. Each piece mixes its number
into that nonce, which ties it to its position in this one update.
"""

import hashlib
import hmac
import os
import re
import secrets
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from blobtool.files import MAX_KEY_FILE_SIZE, read_file, write_file
from blobtool.release import KeyFileError, release_size
from blobtool.text import decode_text
from blobtool.update.stream import ENVELOPE_START, UpdateError, is_encrypted

_KEY_SIZE, _KEY_ID_SIZE, _NONCE_SIZE, _TAG_SIZE = 32, 8, 12, 16
_PIECE_SIZE = 1024
_ENVELOPE = struct.Struct("<6s8s12sI")  # its start, key id, nonce, size of the plain bytes


@dataclass(frozen=True)
class EncryptionKey:
    """The secret that a product's devices share with whoever encrypts their updates."""

    secret: bytes = field(repr=False)

    def __post_init__(self) -> None:
        if len(self.secret) != _KEY_SIZE:
            raise KeyFileError(f"an encryption key has 32 bytes, not {len(self.secret)}.")

    @property
    def id(self) -> str:
        """What a device that holds the key reports. It is no secret."""
        return hashlib.sha256(self.secret).digest()[:_KEY_ID_SIZE].hex()

    @classmethod
    def generate(cls) -> "EncryptionKey":
        return cls(secrets.token_bytes(_KEY_SIZE))

    @classmethod
    def parse(cls, data: bytes, name: str = "the key") -> "EncryptionKey":
        """Read the content of a key file: 64 hex digits."""
        digits = "".join(decode_text(data).split())
        if not re.fullmatch(f"[0-9a-fA-F]{{{2 * _KEY_SIZE}}}", digits):
            raise KeyFileError(
                f"{name} is not an encryption key, which is 64 hex digits. "
                "Give the .key file from `blobtool keygen --encryption`."
            )
        return cls(bytes.fromhex(digits))


def load_encryption_key(path: Path) -> EncryptionKey:
    return EncryptionKey.parse(read_file(path, MAX_KEY_FILE_SIZE), str(path))


def create_encryption_key(name: Path) -> tuple[EncryptionKey, Path]:
    """Write NAME.key, which only its owner can read. Return the key and that path."""
    if name.name in ("", "..", "-"):
        raise KeyFileError(f"{name} cannot name a key. Give a name such as keys/doorbell.")
    path = name if name.suffix.lower() == ".key" else Path(f"{name}.key")
    if os.path.lexists(path):
        raise KeyFileError(f"{path} exists, and devices may hold it. Choose another name.")
    key = EncryptionKey.generate()
    write_file(path, f"{key.secret.hex()}\n".encode(), private=True)
    return key, path


def encrypt_update(update: bytes, key: EncryptionKey) -> bytes:
    """Encrypt what `build_update` made. A release without a patch has no secret, and stays."""
    if is_encrypted(update):
        raise UpdateError("the update is encrypted already. Give the plain one.")
    start = release_size(update)
    release, plain = update[:start], memoryview(update)[start:]
    if not plain:
        return update
    nonce_key = HKDF(SHA256(), _KEY_SIZE, None, b"blobtool update nonce").derive(key.secret)
    nonce = hmac.digest(nonce_key, update, "sha256")[:_NONCE_SIZE]
    envelope = _ENVELOPE.pack(ENVELOPE_START, bytes.fromhex(key.id), nonce, len(plain))
    cipher, associated = AESGCM(key.secret), envelope + hashlib.sha256(release).digest()
    pieces = _pieces(plain, _PIECE_SIZE, nonce)
    return b"".join([release, envelope, *(cipher.encrypt(*piece, associated) for piece in pieces)])


def encrypted_size(update_size: int, release_size: int) -> int:
    """The size that `encrypt_update` gives to a plain update which starts with such a release."""
    pieces = -((release_size - update_size) // _PIECE_SIZE)
    return update_size + (_ENVELOPE.size + pieces * _TAG_SIZE if pieces else 0)


def encryption_key_id(update: bytes) -> str | None:
    """The id of the key that an update is encrypted for, or None for a plain update."""
    return _read_envelope(update)[0] if is_encrypted(update) else None


def decrypt_update(update: bytes, key: EncryptionKey) -> bytes:
    """The plain update. Every piece is authenticated."""
    if not is_encrypted(update):
        raise UpdateError("the update is not encrypted. Use it without a key.")
    key_id, nonce, size = _read_envelope(update)
    if key_id != key.id:
        raise UpdateError(f"the update is encrypted for key {key_id}, not {key.id}. Give that key.")
    start = release_size(update)
    first_piece, end = start + _ENVELOPE.size, encrypted_size(start + size, start)
    if not size or len(update) < end:
        raise _damaged()
    associated = update[start:first_piece] + hashlib.sha256(update[:start]).digest()
    cipher = AESGCM(key.secret)
    pieces = _pieces(memoryview(update)[first_piece:end], _PIECE_SIZE + _TAG_SIZE, nonce)
    try:
        return b"".join([update[:start], *(cipher.decrypt(*p, associated) for p in pieces)])
    except InvalidTag:
        raise _damaged() from None


def _pieces(data: memoryview, size: int, nonce: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each piece's own nonce, and its bytes."""
    first = int.from_bytes(nonce, "little")
    for number, at in enumerate(range(0, len(data), size)):
        yield (first ^ number).to_bytes(_NONCE_SIZE, "little"), bytes(data[at : at + size])


def _read_envelope(update: bytes) -> tuple[str, bytes, int]:
    try:
        _, key_id, nonce, size = _ENVELOPE.unpack_from(update, release_size(update))
    except struct.error:
        raise _damaged() from None
    return key_id.hex(), nonce, size


def _damaged() -> UpdateError:
    return UpdateError("the encrypted update is damaged or cut off. Export it again.")
