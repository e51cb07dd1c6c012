"""The first release, built from git history, to run beside today's code.

    from tests.released import build as released

    released.run("blobtool", "pack", model, "-o", blob)
    released.python("-c", "import blobtool; print(blobtool.__file__)")
    subprocess.Popen([*released.command("blob-agent"), "sim", ...], env=released.environment())

Its sources are unpacked and compiled once, under build/. It runs on this environment's Python and
dependencies, with its folder first on the module path, so nothing is installed.
"""

import io
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from functools import cache
from pathlib import Path

from tests.support import ROOT, lacking, need_module, need_program

COMMIT = "9a4271438b19c0155116f1ac356b493e2301a6d1"
PACKAGES = {"blobtool": "blobtool", "blob-service": "service", "blob-agent": "device_agent"}


@cache
def folder():
    """The release's source tree, with its C extensions built in place."""
    built = ROOT / "build" / f"released-{COMMIT[:7]}"
    if built.is_dir():
        return built
    built.parent.mkdir(exist_ok=True)
    # Built aside and renamed, so that tests which run in parallel never see half a build.
    with tempfile.TemporaryDirectory(dir=built.parent) as scratch:
        tree = Path(scratch) / "tree"
        _sources().extractall(tree)
        _compile(tree)
        try:
            tree.rename(built)
        except OSError:
            if not built.is_dir():  # Otherwise another process was first.
                raise
    return built


def _sources():
    git = [need_program("git"), "-C", ROOT, "-c", "core.autocrlf=false"]
    archive = subprocess.run([*git, "archive", "--format=zip", "-0", COMMIT], capture_output=True)
    if archive.returncode:
        lacking(f"needs a git checkout whose history has the first release, {COMMIT[:7]}")
    return zipfile.ZipFile(io.BytesIO(archive.stdout))


def _compile(tree):
    need_module("setuptools")
    arguments = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
    result = subprocess.run(arguments, cwd=tree, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]
    shutil.rmtree(tree / "build")


def variables():
    """What makes a Python process, and those that it starts, import the release."""
    return {"PYTHONPATH": str(folder()), "PYTHONSAFEPATH": "1"}


def environment():
    return os.environ | variables()


def command(name):
    """The first arguments of one of the release's three commands. It needs `environment()`."""
    return [sys.executable, "-c", f"from {PACKAGES[name]}.cli import main; main()"]


def python(*arguments, **options):
    """Run Python to its end, with the release as `blobtool`, `service` and `device_agent`."""
    options = {"capture_output": True, "text": True, "timeout": 120} | options
    options["env"] = options.get("env", os.environ) | variables()
    return subprocess.run([sys.executable, *map(str, arguments)], **options)


def run(name, *arguments, **options):
    """Like `tests.support.run`, for the release's commands."""
    return python(*command(name)[1:], *arguments, **options)
