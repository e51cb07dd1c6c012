"""Runs spin on the model of the state log, firmware/tests/state_log.pml."""

import re
import shutil
import subprocess
import tempfile

from tests.support import ROOT, need_program

MODEL = ROOT / "firmware/tests/state_log.pml"


def counterexample(**settings):
    """The events that break the promise, or None if an exhaustive search finds none.

    The settings are the model's macros, such as BANKS and CUTS.
    """
    spin = [need_program("spin"), *(f"-D{name}={value}" for name, value in settings.items())]
    with tempfile.TemporaryDirectory() as folder:

        def run(*command):
            return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)

        shutil.copy(MODEL, folder)
        run(*spin, "-a", MODEL.name)
        run(
            need_program("cc"),
            "-w",
            "-O1",
            "-DSAFETY",
            "-DNOREDUCE",
            "-DMEMLIM=2000",
            "-opan",
            "pan.c",
        )
        verdict = run("./pan", "-w22", "-m1000000").stdout
        if "assertion violated" not in verdict:
            assert "errors: 0" in verdict, verdict
            assert not re.search("not completed|too small", verdict), verdict
            return None
        trail = run(*spin, "-t", MODEL.name).stdout
    return re.findall(r"^ +((?:boot|erase|write|CUT).*)", trail, re.M)
