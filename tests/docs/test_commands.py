"""Each command line that a page shows names a real command, and only flags that it has."""

import re
from functools import cache

import pytest

from tests.api.surface import all_commands, flags
from tests.docs.test_links import PAGES
from tests.support import ROOT

COMMAND_LINE = r"(?:`|^\$ |^ *)((?:blobtool|blob-agent|blob-service) [^`\n|&#>]*)"


@cache
def commands():
    return dict(all_commands())


def mistakes(line):
    path, *words = line.split()
    while words and getattr(commands()[path], "commands", None) and words[0][0].islower():
        path += f" {words.pop(0)}"
        if path not in commands():
            return [path]
    known = {flag.strip("*=") for flag in flags(commands()[path])} | {"--help"}
    return [f"{path} {word}" for word in words if word.startswith("--") and word not in known]


def command_lines(page):
    text = page.read_text("utf-8").replace("\\\n", " ")
    blocks = re.findall(r"^```(?:sh|console|yaml)\n(.*?)^```", text, re.M | re.S)
    spans = re.findall(r"`[^`\n]+`", text)
    return re.findall(COMMAND_LINE, "\n".join(blocks + spans), re.M)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_commands_and_flags_exist(page):
    assert [mistake for line in command_lines(page) for mistake in mistakes(line)] == []


def test_mistakes_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Run `blobtool devices erase a`.\n```console\n$ blob-agent flash --fast\n```\n")
    found = [mistake for line in command_lines(page) for mistake in mistakes(line)]
    assert found == ["blob-agent flash --fast", "blobtool devices erase"]
