"""Builds and runs the libFuzzer targets of firmware/tests under the sanitizers."""

import os
import random
import re
import subprocess

from blobtool.release import Needs, release_size
from blobtool.update import EncryptionKey, encrypt_update
from tests.device_agent.link.fuzz_seeds import link_seeds
from tests.firmware.fleet.fuzzing import fleet_seeds
from tests.receiver.rig import FIRMWARE, INCLUDES, OTHERS, RECEIVER
from tests.receiver.stories import examples
from tests.receiver.updates import KEY, release, update, version
from tests.support import need_program

TARGETS = ("update", "encrypted", "release", "state", "link", "fleet")
_WINDOW = 8192
_FLAGS = [
    "-std=c99",
    "-O1",
    "-g",
    "-fsanitize=fuzzer,address,undefined",
    "-fno-sanitize-recover=all",
]


def build(folder):
    """Compile every target into `folder`, with the files that they read and their first inputs."""
    # Coverage of the flash model's byte loops would take most of the time and guide nothing.
    unguided = folder / "unguided.txt"
    unguided.write_text("src:*/sim/*\nfun:blob_crc32\n")
    clang = [need_program("clang"), *_FLAGS, *INCLUDES, f"-I{FIRMWARE / 'src'}"]
    clang.append(f"-fsanitize-coverage-ignorelist={unguided}")
    shared = [*RECEIVER, *OTHERS, *FIRMWARE.glob("src/link/*.c"), FIRMWARE / "tests/fuzz_rigs.c"]
    shared += FIRMWARE.glob("src/fleet/*.c")
    subprocess.run([*clang, "-c", *shared], check=True, cwd=folder)
    objects = sorted(folder.glob("*.o"))
    for target in TARGETS:
        source = FIRMWARE / f"tests/fuzz_{target}.c"
        subprocess.run([*clang, source, *objects, "-lbearssl", "-o", folder / target], check=True)
    _write_inputs(folder)


def _write_inputs(folder):
    old, new = examples()
    second = update(old, version(2, 8400), window=_WINDOW)
    needs = Needs("tflite", "ethos-u55-128", "kws", "0123456789abcdef", None, None, ("ADD",), 9)
    signed = release(new, 5, KEY, needs=needs)
    files = {
        "first.update": update(None, old),
        "second.update": second,
        "rescue.update": update(None, version(1, 512), window=_WINDOW),
        "signed.release": signed,
        "key.point": KEY.public.point,
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    updates = [
        update(old, new, window=_WINDOW, target=old),
        update(old, old, window=_WINDOW, target=old),
        files["rescue.update"],
        release(None, action="clear"),
    ]
    chance = random.Random(0)
    seeds = {
        "update": [bytes([64 + rig]) + sent for rig in range(4) for sent in updates],
        "encrypted": [bytes([rig]) + form for rig in range(62, 66) for form in _sealed(updates)],
        "release": [signed, release(new, needs=needs), release(None, 6, action="clear")],
        "link": link_seeds(updates),
        "fleet": fleet_seeds(updates),
        "state": [chance.randbytes(3 + 4 * (n % 4)) for n in range(64)],
    }
    for target, inputs in seeds.items():
        (folder / f"{target}.corpus").mkdir()
        for number, content in enumerate(inputs):
            (folder / f"{target}.corpus" / str(number)).write_bytes(content)


def _sealed(updates):
    """Each update for both of fuzz_encrypted.c's ciphers, behind the byte that picks one."""
    for plain in updates:
        sealed, start = encrypt_update(plain, EncryptionKey(bytes(32))), release_size(plain)
        pieces = (plain[at : at + 1024] + bytes(16) for at in range(start, len(plain), 1024))
        yield b"\0" + sealed
        yield b"\1" + sealed[: start + 30] + b"".join(pieces)


def fuzz(folder, target, limit):
    """Run a target to a limit such as `-runs=100`. Gives the inputs tried, or raises its report."""
    command = [folder / target, limit, "-seed=1", "-timeout=60", f"{target}.corpus"]
    environment = os.environ | {"BLOB_FUZZ_FILES": str(folder)}
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-5000:]
    return int(re.findall(r"Done (\d+) runs", result.stderr)[-1])
