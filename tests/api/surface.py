"""What programs may rely on, as plain data: the documented Python names, and every command's flags.

After adding to either, `python -m tests.api.surface` adds to the record. It never removes.
"""

import importlib
import inspect
import json
import re

import typer

from blobtool.cli.frame import build_app
from blobtool.client import Client
from tests.support import ROOT

RECORD = ROOT / "tests" / "golden" / "api" / "surface.json"
PACKAGES = {"blobtool": "blobtool", "blob-agent": "device_agent", "blob-service": "service"}
METHODS = {
    "Session": ["send", "wait", "read", "now", "close"],
    "SimDevice": ["connect", "model", "reboot", "cut_power_after", "save_local"],
}
RESOURCES = "versions", "releases", "encryption_keys", "devices", "rollouts", "tokens", "webhooks"
# Parameters that only our own commands pass. The manual does not show them.
PRIVATE_PARAMETERS = {"warn", "may_run", "metrics_of", "fleet"}


def documented():
    page = (ROOT / "docs" / "python.md").read_text("utf-8")
    for module, names in re.findall(r"^\| `(\w+\.\w+)` \| (.*?) \|", page, re.M):
        for name in re.findall(r"`(\w+)`", names):
            yield f"{module}.{name}", getattr(importlib.import_module(module), name)


def callables():
    for path, thing in documented():
        yield path, thing
        if thing.__name__ in ("Client", "DeviceApi"):
            yield from _methods(path, thing)
        for name in METHODS.get(thing.__name__, ()):
            yield f"{path}.{name}", getattr(thing, name)
    with Client("http://127.0.0.1", "unused") as client:
        for name in RESOURCES:
            yield from _methods(f"blobtool.client.Client.{name}", type(getattr(client, name)))


def _methods(path, kind):
    found = inspect.getmembers(kind, inspect.isfunction)
    return [(f"{path}.{name}", method) for name, method in found if name[0] != "_"]


def parameters(thing):
    """`name` is required, `name=` has a default, and `*name` is given by keyword only."""
    if inspect.isclass(thing) and (issubclass(thing, Exception) or thing.__name__ == "Blob"):
        return []  # Users do not construct these.
    return [
        "*" * (one.kind is one.KEYWORD_ONLY) + one.name + "=" * (one.default is not one.empty)
        for one in inspect.signature(thing).parameters.values()
        if one.name not in PRIVATE_PARAMETERS
    ]


def commands(group, path):
    yield path, group
    for name, command in getattr(group, "commands", {}).items():
        yield from commands(command, f"{path} {name}")


def all_commands():
    for name, package in PACKAGES.items():
        app = build_app(name, f"{package}.cli.commands", "", [])
        yield from commands(typer.main.get_command(app), name)


def flags(command):
    """In the notation of `parameters`. An argument's name is no part of a command line."""
    return [
        (f"*{spelling}" if spelling.startswith("-") else "ARGUMENT") + "=" * (not one.required)
        for one in command.params
        for spelling in one.opts + one.secondary_opts
    ]


def surface():
    python = {path: parameters(thing) for path, thing in callables()}
    return python | {path: flags(command) for path, command in all_commands()}


def accepts(new, old):
    """Whether every call that `old` allowed still works."""
    places = [[one for one in side if one[0] != "*"] for side in (old, new)]
    in_order = [[one.rstrip("=") for one in side] for side in places]
    named = {one.strip("*=") for one in old} <= {one.strip("*=") for one in new}
    needed = [sorted(one.strip("*") for one in side if one[-1] != "=") for side in (old, new)]
    no_more_needed = all(needed[1].count(one) <= needed[0].count(one) for one in needed[1])
    return named and no_more_needed and in_order[1][: len(in_order[0])] == in_order[0]


if __name__ == "__main__":
    known = json.loads(RECORD.read_text("utf-8")) if RECORD.exists() else {}
    grown = {path: now for path, now in surface().items() if accepts(now, known.get(path, now))}
    lines = (f" {json.dumps(path)}: {json.dumps(now)}" for path, now in (known | grown).items())
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
