"""The firmware's release code, compiled with a real crypto library and called through ctypes."""

import ctypes
import re
import subprocess
from ctypes import POINTER, byref, c_char_p, c_uint8, c_uint16, c_uint32, c_void_p
from pathlib import Path

from tests.support import C_FLAGS, ROOT, lacking, need_program

FIRMWARE = ROOT / "firmware"
LIBRARIES = {
    "bearssl": ("bearssl.h", ["-lbearssl"]),
    "psa": ("psa/crypto.h", ["-DWITH_PSA", "-lmbedcrypto"]),
}
_HEADER = (FIRMWARE / "include/blob_release.h").read_text()
STATUS = {int(n): name for name, n in re.findall(r"BLOB_RELEASE_(?:E_)?(\w+) = (\d+)", _HEADER)}


class View(ctypes.Structure):
    _fields_ = (
        *((name, POINTER(c_uint8)) for name in ("bytes", "key_id", "subject")),
        ("blob_size", c_uint32),
        ("sequence", c_uint32),
        ("size", c_uint16),
        ("action", c_uint8),
    )


class Stated(ctypes.Structure):
    """`blob_runtime` and `blob_expects` are both four texts and an arena."""

    _fields_ = (("texts", c_char_p * 4), ("arena", c_uint32))

    @classmethod
    def of(cls, *texts, arena):
        return cls(tuple(None if text is None else text.encode() for text in texts), arena or 0)


def need_crypto(name):
    """The compiler's flags for a crypto library of the system."""
    header, flags = LIBRARIES[name]
    probe = [need_program("cc"), "-fsyntax-only", "-xc", "-include", header, "-"]
    if subprocess.run(probe, input=b"", capture_output=True).returncode:
        lacking(f"needs the C library that has {header}")
    return flags


class CRelease:
    def __init__(self, crypto, folder):
        sources = [Path(__file__).with_name("verdict.c"), *FIRMWARE.glob("src/release/*.c")]
        includes = [f"-I{FIRMWARE / name}" for name in ("include", "adapters")]
        output = folder / f"{crypto}.so"
        flags = [*C_FLAGS, "-pedantic", "-shared", "-fPIC", *includes, *need_crypto(crypto)]
        subprocess.run(["cc", *sources, *flags, "-o", output], check=True)
        self.library = ctypes.CDLL(str(output))
        self.library.crypto.restype = c_void_p

    def parse(self, data):
        view = View()
        view.keep_alive = data
        return STATUS[self.library.blob_release_parse(byref(view), data, len(data))], view

    def _call(self, function, data, *arguments):
        status, view = self.parse(data)
        return STATUS[function(byref(view), *arguments)] if status == "OK" else status

    def verify(self, data, point):
        crypto = c_void_p(self.library.crypto())
        return self._call(self.library.blob_release_verify, data, crypto, point)

    def is_for(self, data, product, partition):
        names = product.encode(), partition.encode()
        return self._call(self.library.blob_release_is_for, data, *names)

    def check_needs(self, data, device):
        operators = None if device.operators is None else " ".join(device.operators) or ","
        runtime = Stated.of(None, device.format, operators, device.accelerator, arena=device.arena)
        p = device.partition()
        expects = Stated.of(p.interface, p.io, p.graph, p.quantization, arena=p.arena)
        check = self.library.blob_release_check_needs
        return self._call(check, data, byref(runtime), byref(expects))

    def sha256(self, data, piece):
        digest = ctypes.create_string_buffer(32)
        assert self.library.hash_in_pieces(data, len(data), piece, digest) == 0
        return digest.raw
