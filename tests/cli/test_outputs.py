"""No output replaces a key, in any form that blobtool reads one."""

import random
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric import ec

from blobtool.errors import BlobtoolError
from blobtool.files import protecting_inputs, write_file
from tests.gate.test_commands import SIGN, blobtool, done
from tests.gate.test_commands import desk as desk
from tests.support import assert_refused

KEY = ec.generate_private_key(ec.SECP256R1())
PEM, DER, PKCS8 = forms.Encoding.PEM, forms.Encoding.DER, forms.PrivateFormat.PKCS8
PRIVATE = KEY.private_bytes(PEM, PKCS8, forms.NoEncryption())
KEYS = {
    "UTF-16": PRIVATE.decode().encode("utf-16"),
    "one line": PRIVATE.replace(b"\n", b"\\n"),
    "DER": KEY.private_bytes(DER, PKCS8, forms.NoEncryption()),
    "DER with a passphrase": KEY.private_bytes(DER, PKCS8, forms.BestAvailableEncryption(b"x")),
    "public DER": KEY.public_key().public_bytes(DER, forms.PublicFormat.SubjectPublicKeyInfo),
    "OpenSSH": KEY.public_key().public_bytes(forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH),
    "hex from Notepad": b"\xef\xbb\xbf" + b"aB" * 32 + b"\r\n",
}


@pytest.mark.parametrize("name", ["spare.pem", "spare.pub", "spare.key", "link"])
def test_no_output_replaces_a_key(name):
    done("keygen -o spare"), done("keygen --encryption -o spare")
    Path("link").symlink_to("spare.pem")
    done("diff v1.tflite v2.tflite -o p.patch")
    before = Path(name).read_bytes()
    for command in (
        f"sign v2.tflite {SIGN}",
        "export v2.tflite --product sim --format update --force",
        "apply v1.tflite p.patch --in-place",
    ):
        assert_refused(blobtool(f"{command} -o {name}"), "holds a key")
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize("form", KEYS)
def test_a_key_is_known_by_its_content(form):
    Path("out").write_bytes(KEYS[form])
    with protecting_inputs(["-o", "out"]), pytest.raises(BlobtoolError, match="holds a key"):
        write_file(Path("out"), b"other")


def test_other_files_are_replaced():
    done("pack v1.tflite --attach k.pub -o out")
    starts = b"", b"0", b"\0\0", b"a\0\0\0", b"a\0b", b"\xff\xfe"
    with protecting_inputs(["-o", "out"]):
        for size, start in enumerate(starts * 4):
            write_file(Path("out"), data := start + random.Random(size).randbytes(size * 7))
            assert Path("out").read_bytes() == data
