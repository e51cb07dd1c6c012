"""What a board's SDK would lend to the C code: SHA-256, ECDSA, AES-GCM and a UART to write to."""

import hashlib
import secrets

FLEET_STORAGE = 104
"""BLOB_FLEET_STORED_SIZE."""


class FleetServices:
    """Storage and randomness for the fleet client."""

    def __init__(self, storage: memoryview) -> None:
        self._storage = storage

    def load(self, size: int) -> bytes:
        return bytes(self._storage[:size])

    def save(self, data: bytes) -> bool:
        self._storage[:] = data
        return True

    def random(self, size: int) -> bytes:
        return secrets.token_bytes(size)


class Services:
    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        self.written = bytearray()

    def hash_start(self) -> None:
        self._hash = hashlib.sha256()

    def hash_update(self, data: bytes) -> None:
        self._hash.update(data)

    def digest(self) -> bytes:
        return self._hash.digest()

    def verify(self, point: bytes, digest: bytes, signature: bytes) -> bool:
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric import ec, utils
        from cryptography.hazmat.primitives.hashes import SHA256

        key = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), point)
        r, s = int.from_bytes(signature[:32]), int.from_bytes(signature[32:])
        try:
            key.verify(
                utils.encode_dss_signature(r, s), digest, ec.ECDSA(utils.Prehashed(SHA256()))
            )
        except InvalidSignature:
            return False
        return True

    def decrypt(self, key: bytes, nonce: bytes, associated: bytes, sealed: bytes) -> bytes | None:
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        try:
            return AESGCM(key).decrypt(nonce, sealed, associated)
        except InvalidTag:
            return None

    def write(self, data: bytes) -> None:
        self.written += data
