"""Keys and signatures as OpenSSL, key services and Windows really write them."""

import base64
import subprocess
from dataclasses import replace

import pytest

from blobtool.release import (
    KeyFileError,
    PrivateKey,
    PublicKey,
    SignatureError,
    attach_signature,
    load_private_key,
    load_public_key,
    message_to_sign,
    sign,
    verify,
)
from blobtool.release.keys import PASSPHRASE_VARIABLE
from tests.support import need_program

SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "indented": lambda text: ("  " + text.replace("\n", "\n  ")).encode(),
    "no last newline": lambda text: text.strip().encode(),
}


def openssl(*arguments, given=b""):
    command = [need_program("openssl"), *map(str, arguments)]
    return subprocess.run(command, input=given, capture_output=True, check=True).stdout


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_text_files_however_saved(release, key, save):
    assert PrivateKey.parse(save(key.to_pem().decode())).public == key.public
    assert PublicKey.parse(save(key.public.to_pem().decode())) == key.public
    signed = sign(release, key)
    for text in signed.signature.hex() + "\n", base64.encodebytes(signed.signature).decode():
        assert attach_signature(release, key.public, save(text)) == signed


def test_a_key_pasted_into_a_secret_on_one_line(key):
    assert PrivateKey.parse(key.to_pem().replace(b"\n", b"\\n")).public == key.public


def test_keys_from_openssl(tmp_path):
    pem = openssl("ecparam", "-name", "prime256v1", "-genkey")
    (tmp_path / "k.pem").write_bytes(pem)
    public = PrivateKey.parse(pem).public
    assert PrivateKey.parse(openssl("pkey", "-outform", "DER", given=pem)).public == public
    for form in (
        pem,
        openssl("pkey", "-pubout", "-outform", "DER", given=pem),
        openssl("ec", "-pubout", "-conv_form", "compressed", given=pem),
        openssl("req", "-x509", "-key", tmp_path / "k.pem", "-subj", "/CN=models"),
    ):
        assert PublicKey.parse(form) == public


@pytest.mark.parametrize("options", [["ED25519"], ["EC", "-pkeyopt", "ec_paramgen_curve:P-384"]])
def test_other_kinds_of_key_are_named(options):
    pem = openssl("genpkey", "-algorithm", *options)
    for parse, data in (
        (PrivateKey.parse, pem),
        (PublicKey.parse, openssl("pkey", "-pubout", given=pem)),
    ):
        with pytest.raises(KeyFileError, match="not an ECDSA P-256 key"):
            parse(data)


def test_what_is_not_a_key(key):
    for data in b"", b"\x00" * 100, key.to_pem()[:100], key.public.to_pem()[:100]:
        for parse in PrivateKey.parse, PublicKey.parse:
            with pytest.raises(KeyFileError, match="Give the"):
                parse(data)
    with pytest.raises(KeyFileError, match="is a public key"):
        PrivateKey.parse(key.public.to_pem())


def test_a_passphrase_comes_from_the_environment(key, monkeypatch):
    pem = key.to_pem(b"open sesame")
    for wrong in "", "open barley":
        monkeypatch.setenv(PASSPHRASE_VARIABLE, wrong)
        with pytest.raises(KeyFileError, match=PASSPHRASE_VARIABLE):
            PrivateKey.parse(pem)
    monkeypatch.setenv(PASSPHRASE_VARIABLE, "open sesame")
    assert PrivateKey.parse(pem).public == key.public


def test_a_signature_from_openssl_attaches_only_to_its_release(release, key, tmp_path):
    (tmp_path / "k.pem").write_bytes(key.to_pem())
    message = message_to_sign(release, key.public)
    der = openssl("dgst", "-sha256", "-sign", tmp_path / "k.pem", given=message)
    for form in der, base64.b64encode(der):
        assert verify(attach_signature(release, key.public, form), [key.public]) == key.public
    for target, form in (replace(release, sequence=8), der), (release, der[:-1]), (release, b""):
        with pytest.raises(SignatureError, match="not key"):
            attach_signature(target, key.public, form)


def test_verify_says_what_is_wrong(release, key):
    other = PrivateKey.generate().public
    assert verify(sign(release, key), [other, key.public]) == key.public
    for bad, trusted, words in (
        (release, key.public, "not signed"),
        (sign(release, key), other, f"not by {other.id}"),
        (replace(sign(release, key), sequence=8), key.public, "changed after"),
    ):
        with pytest.raises(SignatureError, match=words):
            verify(bad, [trusted])


def test_key_loaders_take_paths_as_text(key, tmp_path):
    (tmp_path / "k.pem").write_bytes(key.to_pem())
    assert load_private_key(f"{tmp_path}/k.pem").public == load_public_key(f"{tmp_path}/k.pem")
