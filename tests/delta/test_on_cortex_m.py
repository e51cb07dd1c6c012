"""The decoder, built for a 32-bit Cortex-M4 and run in QEMU, makes what the host's makes."""

import pytest

from blobtool.delta import Profile, diff
from tests.delta.cases import cases
from tests.delta.cortex_m import build, emulate
from tests.delta.npu_cases import npu_cases
from tests.support import need_program


@pytest.mark.parametrize(("codec", "pairs"), [(1, cases), (2, npu_cases)])
@pytest.mark.long
def test_every_mode_gives_the_same_bytes(tmp_path, codec, pairs):
    need_program("arm-none-eabi-gcc")
    need_program("qemu-system-arm")
    program = build(tmp_path, codec)
    for name, (old, new) in pairs().items():
        assert emulate(program, old.data, diff(old, new, Profile(codec))).result == new.data, name
