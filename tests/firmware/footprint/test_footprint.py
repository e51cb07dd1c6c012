"""The footprint check sees what it is there to catch."""

import pytest

from tests.firmware.footprint import measure
from tests.firmware.footprint.stack import Unbounded
from tests.support import need_program

THROUGH_A_POINTER = """
static int deep(int at) { volatile char frame[900]; return frame[at] = 1; }
__attribute__((noipa)) static int call(int (*step)(int), int at) { return step(at) + 1; }
int blob_work(int at) { volatile char frame[200]; return call(deep, frame[at] = 1) + frame[0]; }
"""


@pytest.fixture
def footprint_of(tmp_path, monkeypatch):
    need_program("arm-none-eabi-gcc")
    monkeypatch.setattr(measure, "FIRMWARE", tmp_path)
    for folder in "include", "src/part":
        (tmp_path / folder).mkdir(parents=True)
    header = "typedef struct { char bytes[100]; } blob_patch;\nint blob_work(int at);\n"
    (tmp_path / "include/blob_patch.h").write_text(header)

    def footprint_of(source):
        (tmp_path / "src/part/work.c").write_text(source)
        return measure.measure(["part"], ["DECODER_ONLY"])

    return footprint_of


def test_the_stack_bound_follows_pointers(footprint_of):
    found = footprint_of(THROUGH_A_POINTER)
    assert [name for name, _ in found.chain] == ["blob_work", "call", "deep"]
    assert 1100 <= found.stack < 1150
    assert found.ram == 100
    [problem] = found.excesses({"code": 1024, "stack": 1024})
    assert problem.startswith("stack is")


def test_globals_and_floats_are_faults(footprint_of):
    found = footprint_of("float total; int blob_work(int at) { return (int)(total += at); }")
    assert {"work.c has globals", "uses __aeabi_fadd"} <= set(found.faults)


@pytest.mark.parametrize(
    "body",
    ["volatile char frame[at]; return frame[0] = 1;", "return at ? blob_work(at / 2) / at : 7;"],
)
def test_a_stack_without_a_bound_is_refused(footprint_of, body):
    with pytest.raises(Unbounded):
        footprint_of(f"int blob_work(int at) {{ {body} }}")
