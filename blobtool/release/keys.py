"""P-256 keys, and the standard files that hold them.

A file may be PEM or DER, and a certificate may stand for its public key. The curve is P-256 because
Mbed TLS, which most firmware already has, lacks Ed25519.
"""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat

from blobtool.errors import BlobtoolError
from blobtool.files import MAX_KEY_FILE_SIZE, read_file, write_file
from blobtool.release.errors import KeyFileError
from blobtool.release.release import KEY_ID_SIZE
from blobtool.text import decode_text

PASSPHRASE_VARIABLE = "BLOBTOOL_KEY_PASSPHRASE"


@dataclass(frozen=True)
class PublicKey:
    point: bytes
    """The 65 bytes that firmware holds: 0x04, x, y."""

    @property
    def id(self) -> str:
        return hashlib.sha256(self.point).digest()[:KEY_ID_SIZE].hex()

    def to_pem(self) -> bytes:
        return self._key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)

    def accepts(self, message: bytes, signature: bytes) -> bool:
        """Whether `signature`, as r then s, is this key's over the message."""
        r, s = int.from_bytes(signature[:32]), int.from_bytes(signature[32:])
        try:
            self._key().verify(utils.encode_dss_signature(r, s), message, ec.ECDSA(hashes.SHA256()))
        except InvalidSignature:
            return False
        return True

    def _key(self) -> ec.EllipticCurvePublicKey:
        return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), self.point)

    @classmethod
    def parse(cls, data: bytes, name: str = "the key") -> "PublicKey":
        """Read a public key or a certificate, as PEM or DER, or a private key's public half."""
        data = _pem_or_der(data)
        if b"PRIVATE KEY-----" in data:
            return PrivateKey.parse(data, name).public
        try:
            key = _load_public(data)
        except (ValueError, UnsupportedAlgorithm) as error:
            raise KeyFileError(
                f"{name} is not a public key. Give the .pub file from `blobtool keygen`."
            ) from error
        if not isinstance(key, ec.EllipticCurvePublicKey) or key.curve.name != "secp256r1":
            raise _other_kind(name)
        return cls(key.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint))


class PrivateKey:
    def __init__(self, key: ec.EllipticCurvePrivateKey) -> None:
        self._key = key
        point = key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
        self.public = PublicKey(point)

    @classmethod
    def generate(cls) -> "PrivateKey":
        return cls(ec.generate_private_key(ec.SECP256R1()))

    @classmethod
    def parse(cls, data: bytes, name: str = "the key") -> "PrivateKey":
        """Read PKCS#8 or SEC 1, as PEM or DER. A passphrase comes from the environment."""
        key = _load_private(_pem_or_der(data), name)
        if not isinstance(key, ec.EllipticCurvePrivateKey) or key.curve.name != "secp256r1":
            raise _other_kind(name)
        return cls(key)

    def to_pem(self, passphrase: bytes | None = None) -> bytes:
        encryption: serialization.KeySerializationEncryption = serialization.NoEncryption()
        if passphrase:
            encryption = serialization.BestAvailableEncryption(passphrase)
        return self._key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, encryption)

    def sign(self, message: bytes) -> bytes:
        """Return r then s: by RFC 6979 where OpenSSL can, so a retried update is the same bytes."""
        try:
            algorithm = ec.ECDSA(hashes.SHA256(), deterministic_signing=True)
        except UnsupportedAlgorithm:
            algorithm = ec.ECDSA(hashes.SHA256())
        r, s = utils.decode_dss_signature(self._key.sign(message, algorithm))
        return r.to_bytes(32) + s.to_bytes(32)


def load_private_key(path: Path | str) -> PrivateKey:
    return PrivateKey.parse(read_file(path, MAX_KEY_FILE_SIZE), str(path))


def load_public_key(path: Path | str) -> PublicKey:
    return PublicKey.parse(read_file(path, MAX_KEY_FILE_SIZE), str(path))


def create_key_pair(name: Path) -> tuple[PublicKey, Path, Path]:
    """Write NAME.pem, which only its owner can read, and NAME.pub. Return key and paths."""
    if name.name in ("", "..", "-"):
        raise KeyFileError(f"{name} cannot name a key. Give a name such as keys/factory.")
    stem = name.with_suffix("") if name.suffix.lower() in (".pem", ".pub") else name
    private, public = Path(f"{stem}.pem"), Path(f"{stem}.pub")
    for path in private, public:
        if os.path.lexists(path):
            raise KeyFileError(f"{path} exists, and devices may trust it. Choose another name.")
    key = PrivateKey.generate()
    write_file(private, key.to_pem(passphrase()), private=True)
    try:
        write_file(public, key.public.to_pem())
    except BlobtoolError:
        private.unlink()
        raise
    return key.public, private, public


def passphrase() -> bytes | None:
    return os.fsencode(os.environ.get(PASSPHRASE_VARIABLE, "")) or None


def _pem_or_der(data: bytes) -> bytes:
    """A CI secret often holds a PEM's line ends as `\\n`."""
    _, begin, rest = decode_text(data).partition("-----BEGIN")
    return (begin + rest).replace("\\n", "\n").encode() if begin else data


def _load_public(data: bytes) -> object:
    if b"BEGIN CERTIFICATE" in data:
        from cryptography import x509

        return x509.load_pem_x509_certificate(data).public_key()
    if data.startswith(b"-----"):
        return serialization.load_pem_public_key(data)
    if data.startswith(b"ecdsa-"):
        return serialization.load_ssh_public_key(data)
    return serialization.load_der_public_key(data)


def _load_private(data: bytes, name: str) -> object:
    is_pem = data.startswith(b"-----")
    load = serialization.load_pem_private_key if is_pem else serialization.load_der_private_key
    try:
        return load(data, None)
    except TypeError:
        pass  # It is encrypted.
    except (ValueError, UnsupportedAlgorithm) as error:
        kind = "a public key" if b"PUBLIC KEY-----" in data else "not a private key"
        raise KeyFileError(
            f"{name} is {kind}. Give the .pem file from `blobtool keygen`."
        ) from error
    try:
        return load(data, passphrase())
    except (TypeError, ValueError, UnsupportedAlgorithm) as error:
        raise KeyFileError(
            f"{name} is encrypted. Put its right passphrase in {PASSPHRASE_VARIABLE}."
        ) from error


def _other_kind(name: str) -> KeyFileError:
    return KeyFileError(
        f"{name} is not an ECDSA P-256 key, the kind that devices check. "
        "Make one with `blobtool keygen`."
    )
