"""Runs the patch decoder on a Cortex-M4 in QEMU, built with -Os, and counts its instructions."""

import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

from blobtool.delta import read_header
from blobtool.sources import firmware_folder
from tests.support import C_FLAGS

AREA = 4 << 20
_INSTRUCTIONS_PER_TICK = 40
_BOARD = Path(__file__).with_name("decoder_board")


class Run(NamedTuple):
    result: bytes
    instructions: int
    copied: int


def build(folder: Path, codec: int) -> Path:
    program, firmware = folder / f"codec-{codec}.elf", firmware_folder()
    flags = [*C_FLAGS, "-mcpu=cortex-m4", "-mthumb", "-Os", "-nostartfiles"]
    flags.append(f"-DBLOB_WITH_ETHOS_U={codec - 1}")
    sources = [_BOARD / "main.c", *sorted(firmware.glob("src/patch/*.c"))]
    paths = ["-I", firmware / "include", "-T", _BOARD / "board.ld", "-o", program]
    subprocess.run(["arm-none-eabi-gcc", *flags, *paths, *sources], check=True)
    return program


def emulate(program: Path, base: bytes, patch: bytes) -> Run:
    ram = program.with_name("ram.bin")
    areas = struct.pack("<II", len(patch), 99), base, patch, b""
    ram.write_bytes(b"".join(area.ljust(AREA, b"\0") for area in areas))
    machine = "-M mps2-an386,memory-backend=ram -display none -monitor none -serial none -nic none"
    backend = f"memory-backend-file,id=ram,size=16M,share=on,mem-path={ram}"
    options = [*machine.split(), "-icount", "shift=0", "-no-reboot", "-object", backend]
    subprocess.run(
        ["qemu-system-arm", *options, "-kernel", program],
        check=True,
        capture_output=True,
        timeout=240,
    )
    memory = ram.read_bytes()
    status, ticks, copied = struct.unpack_from("<iII", memory, 4)
    if status:
        raise RuntimeError(f"the decoder stopped with status {status}")
    result = memory[3 * AREA :][: read_header(patch).result_size]
    return Run(result, ticks * _INSTRUCTIONS_PER_TICK, copied)
