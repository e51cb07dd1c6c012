import os
import re
import signal
import subprocess
import sys

import pytest

from tests.support import ROOT, assert_refused, need_module

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a pty")
OLD, NEW = (ROOT / "examples" / f"digits-v{number}.circle" for number in (1, 2))


def demo(folder, *arguments, stop_after=None):
    """Also proves that nothing in its process group outlives it."""
    words = [sys.executable, "-u", ROOT / "examples" / "demo.py", "--folder", folder, *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(words, text=True, start_new_session=True, **pipes) as process:
        if stop_after:
            next(line for line in process.stdout if stop_after in line)
            process.terminate()
        output, errors = process.communicate(timeout=280)
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    return subprocess.CompletedProcess(words, process.returncode, output, errors)


@pytest.mark.long
def test_all_devices_get_a_small_delta_and_then_answer_better(tmp_path):
    need_module("tflite_micro")
    result = demo(tmp_path / "a folder")
    assert result.returncode == 0, result.stderr
    shares = re.findall(r"version 2 +(\w+) +delta .*\(([\d.]+)%\)", result.stdout)
    assert [(name, float(share) < 10) for name, share in shares] == [
        ("serial", True),
        ("tcp", True),
        ("wifi", True),
    ]
    scores = [float(score) for score in re.findall(r"([\d.]+)% of 200 right", result.stdout)]
    assert len(scores) == 6
    assert max(scores[:3]) + 20 < min(scores[3:])
    assert "blob-service serve --data" in result.stdout.splitlines()[-2]


@pytest.mark.long
def test_stopping_it_leaves_nothing_running(tmp_path):
    result = demo(tmp_path, "--old", OLD, "--new", NEW, stop_after="Roll out version 1")
    assert (result.returncode, result.stderr) == (128 + signal.SIGTERM, "")


def test_bad_input_is_refused_and_nothing_of_the_users_is_lost(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    assert_refused(demo(tmp_path), "in use")
    assert_refused(demo(tmp_path, "--old", notes, "--new", NEW), "Move the models")
    assert_refused(demo(tmp_path / "demo", "--old", notes, "--new", NEW), "notes.txt")
    assert_refused(demo(tmp_path / "demo", "--old", NEW, "--new", NEW), "same model")
    assert notes.read_text() == "mine"
