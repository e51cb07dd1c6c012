"""Programs that were written against a release keep working."""

import json
import re
import subprocess
import sys

import pytest

from tests.api.surface import RECORD, accepts, surface
from tests.support import C_FLAGS, ROOT, need_program, run

RELEASED = json.loads(RECORD.read_text("utf-8"))


def test_no_function_command_or_flag_is_lost():
    now = surface()
    broken = [path for path, old in RELEASED.items() if not accepts(now.get(path, ["gone"]), old)]
    assert broken == []
    assert now == RELEASED, "add to the record with: python -m tests.api.surface"


@pytest.mark.parametrize(
    ("new", "is_allowed"),
    [
        ("a b= *c=", True),
        ("a= b= c= d= *e=", True),
        ("a b=", False),
        ("b= a *c=", False),
        ("a b *c=", False),
        ("a *b= *c=", False),
        ("a b= *c= *d", False),
    ],
)
def test_additions_are_allowed_and_nothing_else(new, is_allowed):
    assert accepts(new.split(), ["a", "b=", "*c="]) == is_allowed


def test_the_c_api_keeps_its_functions_fields_and_numbers():
    source, headers = RECORD.with_name("c_api.c"), ROOT / "firmware" / "include"
    command = [need_program("cc"), *C_FLAGS, "-fsyntax-only", f"-I{headers}", source]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_the_example_of_the_manual_runs(tmp_path):
    page = (ROOT / "docs" / "python.md").read_text("utf-8")
    (example,) = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    run("blobtool", "keygen", "-o", "release", cwd=tmp_path, check=True)
    printed = subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path, text=True)
    assert printed == "confirmed\n"
