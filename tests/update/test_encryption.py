"""Encrypted updates on the host, their keys, and the adapters that open them on a device."""

import ctypes
import hashlib
import json
import random
import stat
import subprocess

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from blobtool.errors import BlobtoolError
from blobtool.release import KeyFileError, release_size
from blobtool.update import (
    EncryptionKey,
    UpdateError,
    build_update,
    decrypt_update,
    encrypt_update,
    encrypted_size,
    encryption_key_id,
    load_encryption_key,
    split_update,
)
from tests.receiver.updates import release, version
from tests.release.c_release import LIBRARIES, need_crypto
from tests.support import C_FLAGS, ROOT, assert_refused, run

KEY = EncryptionKey(bytes(range(32)))
RELEASE = release(version(1))


def _plain(size, seed=0, release=RELEASE):
    return release + random.Random(seed).randbytes(size)


def open_as_the_page_says(update, key):
    """Written from docs/formats/update.md, without blobtool. Also gives the pieces' nonces."""
    end = int.from_bytes(update[6:8], "little")
    release, envelope, sealed = update[:end], update[end : end + 30], update[end + 30 :]
    assert envelope[:14] == b"BPLN\x02\x1e" + hashlib.sha256(key).digest()[:8]
    size, plain, nonces = int.from_bytes(envelope[26:], "little"), b"", []
    while len(plain) < size:
        number = len(nonces).to_bytes(12, "little")
        nonces.append(bytes(a ^ b for a, b in zip(envelope[14:26], number, strict=True)))
        length = min(1024, size - len(plain)) + 16
        piece, sealed = sealed[:length], sealed[length:]
        plain += AESGCM(key).decrypt(nonces[-1], piece, envelope + hashlib.sha256(release).digest())
    assert not sealed
    mac = HMAC(HKDF(SHA256(), 32, salt=None, info=b"blobtool update nonce").derive(key), SHA256())
    mac.update(release + plain)
    assert mac.finalize()[:12] == envelope[14:26]
    return release + plain, nonces


@pytest.mark.parametrize("size", [1, 1023, 1024, 1025, 2048, 300_000])
def test_the_format_page_is_enough_to_decrypt(size):
    sealed = encrypt_update(plain := _plain(size), KEY)
    assert open_as_the_page_says(sealed, KEY.secret)[0] == decrypt_update(sealed, KEY) == plain
    assert len(sealed) == encrypted_size(len(plain), len(RELEASE)) <= len(plain) + size / 64 + 46
    assert (encryption_key_id(sealed), encryption_key_id(plain)) == (KEY.id, None)


def test_the_same_update_gives_the_bytes_that_it_always_gave():
    plain = (ROOT / "tests/golden/receiver/two-slots.update").read_bytes()
    sealed = (ROOT / "tests/golden/receiver/encrypted.update").read_bytes()
    assert encrypt_update(plain, KEY) == sealed
    assert sealed[: release_size(plain)] == split_update(plain)[0]


def test_updates_that_differ_anywhere_share_no_nonce():
    plain = _plain(5000)
    others = [plain[:-1], plain + b"\0", plain[:-1] + b"?", _plain(5000, 0, release(version(1), 2))]
    sealed = [encrypt_update(update, KEY) for update in (plain, *others)]
    nonces = [nonce for one in sealed for nonce in open_as_the_page_says(one, KEY.secret)[1]]
    assert len(set(nonces)) == len(nonces) == 25


def test_damage_and_mistakes_are_named():
    sealed = encrypt_update(plain := build_update(RELEASE, bytes(1100)), KEY)
    for at in range(len(sealed)):
        for bad in sealed[:at], sealed[:at] + bytes([sealed[at] ^ 1]) + sealed[at + 1 :]:
            with pytest.raises(BlobtoolError):
                decrypt_update(bad, KEY)
    for mistake, words in [
        (lambda: decrypt_update(sealed, EncryptionKey.generate()), f"for key {KEY.id}"),
        (lambda: decrypt_update(plain, KEY), "not encrypted"),
        (lambda: encrypt_update(sealed, KEY), "encrypted already"),
        (lambda: split_update(sealed), "is encrypted"),
    ]:
        with pytest.raises(UpdateError, match=words):
            mistake()


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16"])
def test_a_key_file_reads_however_it_was_saved(encoding):
    assert EncryptionKey.parse(f" {KEY.secret.hex().upper()}\r\n".encode(encoding)) == KEY
    assert "secret" not in repr(KEY)


@pytest.mark.parametrize("content", [b"", b"ab" * 16, b"\xff" * 32, b"-----BEGIN PRIVATE KEY-----"])
def test_other_files_are_no_key(content):
    with pytest.raises(KeyFileError, match="keygen --encryption"):
        EncryptionKey.parse(content)


def test_keygen_writes_a_private_key_file_once(tmp_path):
    made = run("blobtool", "keygen", "--encryption", "-o", "bell", "--json", cwd=tmp_path)
    (path,) = tmp_path.iterdir()
    assert json.loads(made.stdout) == {"key_id": load_encryption_key(path).id, "key": "bell.key"}
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert_refused(run("blobtool", "keygen", "--encryption", "-o", path), "exists")


@pytest.mark.parametrize("name", LIBRARIES)
def test_an_adapter_opens_a_piece_in_place_and_refuses_any_change(name, tmp_path):
    source = f"""#include "blob_{name}.h"
        blob_decrypt *start(void) {{
            static blob_{name} adapter;
            blob_{name}_init(&adapter);
            return blob_{name}_decrypt;
        }}"""
    includes = [f"-I{ROOT / 'firmware' / folder}" for folder in ("include", "adapters")]
    command = ["cc", *C_FLAGS, *includes, "-shared", "-fPIC", "-xc", "-", *need_crypto(name)]
    subprocess.run([*command, "-o", tmp_path / "adapter.so"], input=source.encode(), check=True)
    start = ctypes.CDLL(str(tmp_path / "adapter.so")).start
    data, number = ctypes.c_char_p, ctypes.c_uint32
    start.restype = ctypes.CFUNCTYPE(ctypes.c_int, data, data, data, data, number, data, number)
    decrypt, chance = start(), random.Random(0)

    def opened(key, nonce, associated, sealed):
        piece, size = ctypes.create_string_buffer(sealed, len(sealed)), len(sealed) - 16
        failed = decrypt(None, key, nonce, associated, len(associated), piece, size)
        return None if failed else piece.raw[:size]

    for size in [*range(1, 50), 1023, 1024]:
        key, nonce, associated, plain = map(chance.randbytes, (32, 12, 62, size))
        good = [key, nonce, associated, AESGCM(key).encrypt(nonce, plain, associated)]
        assert opened(*good) == plain
        for index, part in enumerate(good):
            bad = bytearray(part)
            bad[chance.randrange(len(bad))] ^= 1
            assert opened(*good[:index], bytes(bad), *good[index + 1 :]) is None
