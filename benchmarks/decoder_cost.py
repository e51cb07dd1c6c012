"""Instructions that the patch decoder takes on an emulated Cortex-M4, built with -Os.

usage: python -m benchmarks.decoder_cost [PAIRS_FOLDER]
"""

import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.pairs import DEFAULT_PAIRS, find_pairs
from blobtool.delta import diff, read_header
from blobtool.resources import firmware_folder
from tests.support import C_FLAGS

PER_CHANGED_BYTE, PER_COPIED_BYTE = 500, 15
_AREA = 4 << 20
_INSTRUCTIONS_PER_TICK = 40
_BOARD = Path(__file__).with_name("decoder_board")


class Run(NamedTuple):
    result: bytes
    instructions: int
    copied: int


def build(folder: Path) -> Path:
    program, firmware = folder / "decoder.elf", firmware_folder()
    flags = [*C_FLAGS, "-mcpu=cortex-m4", "-mthumb", "-Os", "-nostartfiles"]
    sources = [_BOARD / "main.c", *sorted(firmware.glob("src/patch/*.c"))]
    paths = ["-I", firmware / "include", "-T", _BOARD / "board.ld", "-o", program]
    subprocess.run(["arm-none-eabi-gcc", *flags, *paths, *sources], check=True)
    return program


def emulate(program: Path, base: bytes, patch: bytes) -> Run:
    ram = program.with_name("ram.bin")
    areas = struct.pack("<II", len(patch), 99), base, patch, b""
    ram.write_bytes(b"".join(area.ljust(_AREA, b"\0") for area in areas))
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
    result = memory[3 * _AREA :][: read_header(patch).result_size]
    return Run(result, ticks * _INSTRUCTIONS_PER_TICK, copied)


def main() -> int:
    pairs = find_pairs(Path(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_PAIRS)
    instructions = changed = copy_instructions = copied = 0.0
    with tempfile.TemporaryDirectory() as folder:
        program = build(Path(folder))
        print(f"{'pair':26}{'instructions':>14}{'changed bytes':>15}{'per changed byte':>18}")
        for pair in pairs:
            old, new = pair.blobs()
            if max(len(old.data), len(new.data)) > _AREA:
                continue
            run, copy = (emulate(program, old.data, diff(old, blob)) for blob in (new, old))
            if run.result != new.data:
                raise RuntimeError(f"{pair.name}: the emulated decoder made other bytes")
            spent = run.instructions - run.copied * copy.instructions / len(old.data)
            count = max(len(new.data) - run.copied, 1)
            print(f"{pair.name:26}{run.instructions:14,}{count:15,}{spent / count:18.0f}")
            instructions, changed = instructions + spent, changed + count
            copy_instructions, copied = (
                copy_instructions + copy.instructions,
                copied + len(old.data),
            )
    print(f"per changed byte: {instructions / changed:.0f} (budget {PER_CHANGED_BYTE})")
    print(f"per copied byte: {copy_instructions / copied:.1f} (budget {PER_COPIED_BYTE})")
    return instructions > PER_CHANGED_BYTE * changed or copy_instructions > PER_COPIED_BYTE * copied


if __name__ == "__main__":
    sys.exit(main())
