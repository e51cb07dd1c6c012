"""The decoder, built for a 32-bit Cortex-M4 and run in QEMU, makes what the host's makes."""

from benchmarks import decoder_cost
from blobtool.delta import diff
from tests.delta.cases import cases
from tests.support import need_program


def test_every_mode_gives_the_same_bytes(tmp_path):
    need_program("arm-none-eabi-gcc")
    need_program("qemu-system-arm")
    program = decoder_cost.build(tmp_path)
    for name, (old, new) in cases().items():
        assert decoder_cost.emulate(program, old.data, diff(old, new)).result == new.data, name
