"""The `sh` blocks of each guide run, in order, in one shell."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import ROOT, need_module, need_program
from tests.system.processes import clean_environment

GUIDES = "firmware-engineer", "fleet-operator", "ml-engineer"


def test_every_guide_is_listed():
    assert {path.stem for path in (ROOT / "docs" / "guides").iterdir()} == set(GUIDES)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pty")
@pytest.mark.parametrize("guide", GUIDES)
@pytest.mark.long
def test_its_commands_run(guide, tmp_path):
    if guide == "ml-engineer":
        need_module("onert")
    text = (ROOT / "docs" / "guides" / f"{guide}.md").read_text("utf-8")
    blocks = re.findall(r"^```sh\n(.*?)^```", text, re.M | re.S)
    assert blocks
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = clean_environment(PATH=path, TMPDIR=tmp_path, XDG_CACHE_HOME=tmp_path / "cache")
    log = tmp_path / "log"
    with log.open("w") as output:
        shell = subprocess.Popen(
            [need_program("bash"), "-eux", "-o", "pipefail", "-c", "".join(blocks)],
            cwd=tmp_path,
            env=environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        assert shell.wait(280) == 0, log.read_text()[-3000:]
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
