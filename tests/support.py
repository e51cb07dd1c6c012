"""What tests need from outside the project. A lack is a skip for a user and a failure in CI."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
CORPUS = ROOT.parent / "shared" / "corpus"
C_FLAGS = ["-std=c99", "-Wall", "-Wextra", "-Werror"]


def lacking(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def need_program(name):
    return shutil.which(name) or lacking(f"needs the program {name}")


def need_module(name):
    if importlib.util.find_spec(name) is None:
        lacking(f"needs the Python module {name}")


def corpus(relative=""):
    """A path in the corpus of real models."""
    if not CORPUS.is_dir():
        lacking("needs the model corpus in ../shared")
    return CORPUS / relative


def corpus_names(*patterns):
    """Parameters for `corpus`. Without the corpus there is one, so that the test says so."""
    found = (path for pattern in patterns for path in CORPUS.glob(pattern))
    return sorted(path.relative_to(CORPUS).as_posix() for path in found) or ["absent"]


def command(name):
    """One of the project's commands, from the environment that runs the tests."""
    return str(Path(sys.executable).with_name(name))


def run(name, *arguments, **options):
    options = {"capture_output": True, "text": True, "timeout": 120} | options
    return subprocess.run([command(name), *map(str, arguments)], **options)


def assert_refused(result, *words):
    """Exit code 1, and one line that holds all the words."""
    assert result.returncode == 1, result.stderr
    assert len(result.stderr.strip().splitlines()) == 1, result.stderr
    for word in words:
        assert word in result.stderr
