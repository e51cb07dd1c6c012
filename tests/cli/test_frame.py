"""What all three commands have in common."""

from importlib.metadata import version

import pytest

from tests.api.surface import PACKAGES, all_commands
from tests.support import run
from tests.system.processes import clean_environment


def test_every_help_has_an_example_of_its_own_command():
    examples = {
        path: " ".join((command.help or "").partition("Example:")[2].split())
        for path, command in all_commands()
        if path not in PACKAGES
    }
    assert len(examples) > 50
    assert [path for path, example in examples.items() if path not in example] == []
    for name in PACKAGES:
        assert f"Example: {name} " in run(name, "--help").stdout


def test_commands_are_listed_by_job_with_whole_summaries():
    listing = run("blobtool", "--help").stdout.partition("Models and blobs:")[2]
    assert "hash of the base and of the result." in " ".join(listing.split())
    assert "..." not in listing
    assert "Commands:" not in listing, "give the new command a heading in blobtool/cli/__init__.py"


@pytest.mark.parametrize("name", PACKAGES)
def test_version_and_wrong_usage(name):
    assert run(name, "--version").stdout == f"{name} {version('blobtool')}\n"
    assert run(name, "frobnicate").returncode == 2


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("blobtool pa", "pack"),
        ("blob-agent flash --dry", "--dry-run"),
        ("blob-service se", "serve"),
    ],
)
def test_the_shell_completes(typed, offered):
    name, *words = typed.split()
    request = {f"_{name.upper().replace('-', '_')}_COMPLETE": "complete_bash"}
    environment = clean_environment(COMP_WORDS=typed, COMP_CWORD=len(words), **request)
    assert run(name, env=environment).stdout.split() == [offered]
