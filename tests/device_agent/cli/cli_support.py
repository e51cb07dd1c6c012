"""Runs `blob-agent` in this process, and its simulator in another."""

import contextlib
import io
import json
import subprocess
import sys
from unittest import mock

from device_agent.cli import main
from tests.support import command


def agent(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["blob-agent", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            return subprocess.CompletedProcess(arguments, stop.code, out.getvalue(), err.getvalue())
    raise AssertionError("the command did not exit")


def agent_json(*arguments):
    result = agent(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@contextlib.contextmanager
def started(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    with subprocess.Popen([command("blob-agent"), *map(str, arguments)], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def sim(flash, *options):
    """Yields the port. The process is killed at the end, as by a power cut."""
    with started("sim", "--flash", flash, *options) as process:
        port = process.stdout.readline().strip()
        assert port, process.stderr.read()
        yield port
