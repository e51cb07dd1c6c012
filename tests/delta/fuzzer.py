"""Builds and runs firmware/tests/fuzz_patch.c under AddressSanitizer and UBSan."""

import re
import subprocess

from blobtool.delta import Profile, diff
from tests.delta.cases import cases
from tests.delta.npu_cases import npu_cases
from tests.support import C_FLAGS, ROOT, need_program

_FIRMWARE = ROOT / "firmware"
_SANITIZERS = ["-O1", "-g", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]


def build(folder):
    sources = [_FIRMWARE / "tests/fuzz_patch.c", *_FIRMWARE.glob("src/patch/*.c")]
    clang = [need_program("clang"), *C_FLAGS, *_SANITIZERS, f"-I{_FIRMWARE / 'include'}"]
    clang.append("-DBLOB_WITH_ETHOS_U=1")
    subprocess.run([*clang, *sources, "-o", folder / "fuzz"], check=True)
    (folder / "inputs").mkdir()
    for name, (old, new) in (cases() | npu_cases()).items():
        size = len(old.data).to_bytes(2, "little")
        (folder / "inputs" / name).write_bytes(size + old.data + diff(old, new, Profile(codec=2)))
        full = diff(None, new, Profile(codec=2, window=512))
        (folder / "inputs" / f"{name} in full").write_bytes(bytes(2) + full)


def fuzz(folder, limit):
    """Run to a limit such as `-runs=100`. Gives the inputs tried, or raises the report."""
    command = [folder / "fuzz", limit, "-seed=1", "-timeout=30", "inputs"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-5000:]
    return int(re.findall(r"Done (\d+) runs", result.stderr)[-1])
