import subprocess
import sys

import numpy as np
import pytest

from blobtool.runtimes import Runner
from tests.support import ROOT, need_module

EXAMPLES = ROOT / "examples"


def assert_version_2_learned_the_slant(folder, pattern, runtime):
    test = np.load(folder / "digits-test.npz")
    with Runner(runtime) as runner:
        old, new = (
            runner.predict((folder / pattern.format(version)).read_bytes(), test["x"]) == test["y"]
            for version in ("v1", "v2")
        )
    assert min(old[0::2].mean(), new[0::2].mean()) > 0.92
    assert old[1::2].mean() < 0.75 and new[1::2].mean() > 0.85


@pytest.mark.parametrize(
    ("pattern", "runtime", "module"),
    [
        ("digits-{}.tflite", "litert", "ai_edge_litert"),
        ("digits-{}.circle", "onert", "onert"),
        ("digits-int8-{}.tflite", "tflite-micro", "tflite_micro"),
    ],
)
def test_the_shipped_models_do_what_the_readme_says(pattern, runtime, module):
    need_module(module)
    assert_version_2_learned_the_slant(EXAMPLES, pattern, runtime)


@pytest.mark.long
def test_the_script_trains_such_models(tmp_path):
    need_module("sklearn")
    need_module("ai_edge_litert")
    subprocess.run([sys.executable, EXAMPLES / "train_digits.py", tmp_path], check=True)
    assert_version_2_learned_the_slant(tmp_path, "digits-{}.tflite", "litert")
    old, new = (np.fromfile(tmp_path / f"digits-{v}.tflite", np.uint8) for v in ("v1", "v2"))
    assert 0 < (old != new).sum() <= 4 * (32 * 10 + 10)
