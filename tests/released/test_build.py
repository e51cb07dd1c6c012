from pathlib import Path

from tests.released import build as released
from tests.support import ROOT

MODULES = "blobtool.delta._codec", "device_agent.sim._receiver", "service"


def test_the_release_runs_its_own_code_also_from_inside_the_checkout():
    script = "; ".join(f"import {name}; print({name}.__file__)" for name in MODULES)
    files = released.python("-c", script, cwd=ROOT, check=True).stdout.splitlines()
    assert [Path(file).is_relative_to(released.folder()) for file in files] == [True] * 3
