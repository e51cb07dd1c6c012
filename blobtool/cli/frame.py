"""Runs a command whose subcommands are the modules of a package.

A module named `import_checkpoint` is the subcommand `import-checkpoint`. It holds a function
`command`, or a Typer `app` if it has subcommands of its own. Only the module that is asked for
is imported, which keeps start-up short.
"""

import importlib
import io
import pkgutil
import sys
from collections.abc import Mapping
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from blobtool.cli.output import note
from blobtool.errors import BlobtoolError
from blobtool.files import protecting_inputs


class _Commands(TyperGroup):
    """Lists subcommands under headings, each with the whole of its first sentence."""

    headings: Mapping[str, str] = {}

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        unlisted = {name: command for name, command in self.commands.items() if not command.hidden}
        width = max(map(len, unlisted), default=0)
        sections = {heading: names.split() for heading, names in self.headings.items()}
        for heading, names in (sections | {"Commands": list(unlisted)}).items():
            commands = {name: unlisted.pop(name) for name in names if name in unlisted}
            rows = [(name.ljust(width), c.get_short_help_str(1000)) for name, c in commands.items()]
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)


def run(
    name: str, package: str, summary: str, example: str, headings: Mapping[str, str] | None = None
) -> None:
    """Run the command line. A refusal becomes one line on stderr and exit code 1.

    `headings` groups the subcommands in --help. Each has their names, with spaces between.
    """
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    app = build_app(name, package, f"{summary}\n\nExample: {example}", sys.argv[1:], headings)
    try:
        app(prog_name=name)
    except BlobtoolError as error:
        note(f"error: {error}")
        sys.exit(1)


def build_app(
    name: str,
    package: str,
    summary: str,
    arguments: list[str],
    headings: Mapping[str, str] | None = None,
) -> typer.Typer:
    app = typer.Typer(
        cls=type("Commands", (_Commands,), {"headings": headings or {}}),
        help=summary,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    _add_root(app, name, arguments)
    modules = _subcommands(package)
    wanted = arguments[:1] if arguments and arguments[0] in modules else modules
    for subcommand in wanted:
        module = importlib.import_module(modules[subcommand])
        if hasattr(module, "app"):
            app.add_typer(module.app, name=subcommand, cls=_Commands)
        else:
            app.command(subcommand)(module.command)
    return app


def _subcommands(package: str) -> dict[str, str]:
    found = pkgutil.iter_modules(importlib.import_module(package).__path__)
    return {m.name.replace("_", "-"): f"{package}.{m.name}" for m in found if m.name[0] != "_"}


def _add_root(app: typer.Typer, name: str, arguments: list[str]) -> None:
    """What comes before every subcommand."""

    def show(wanted: bool) -> None:
        if wanted:
            from importlib.metadata import version

            print(name, version("blobtool"))
            raise typer.Exit

    option = typer.Option("--version", callback=show, is_eager=True, help="Print the version.")

    @app.callback()
    def root(context: typer.Context, version: Annotated[bool, option] = False) -> None:
        context.with_resource(protecting_inputs(arguments))
