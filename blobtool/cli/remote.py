"""What the commands that talk to the service share: its options, and how they answer."""

import functools
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from blobtool.cli.output import JsonFlag, print_json, printable
from blobtool.errors import BlobtoolError

if TYPE_CHECKING:
    from blobtool.client import Client


def _option(name: str, metavar: str, help: str) -> Any:
    variable = f"BLOBTOOL_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}", metavar=metavar, envvar=variable, help=help)


Server = Annotated[str | None, _option("server", "URL", "The service's address.")]
Token = Annotated[str | None, _option("token", "TOKEN", "Other users can see a command line.")]
TokenFile = Annotated[Path | None, _option("token-file", "FILE", "A file that holds the token.")]
Authority = Annotated[Path | None, _option("ca", "FILE", "A private authority's certificate.")]
Certificate = Annotated[
    Path | None, _option("certificate", "FILE", "A client certificate and its key.")
]
Limit = Annotated[int, typer.Option(min=0, max=2**31, help="Show at most this many. 0 is all.")]


class Answer(NamedTuple):
    document: object
    """For --json. It may hold the models of `blobtool.api`."""
    lines: Iterable[str]
    failure: str | None = None
    """Reported after the rest, with exit code 1."""


def group(summary: str, example: str) -> typer.Typer:
    help = f"{summary}\n\nExample: {example}"
    return typer.Typer(help=help, no_args_is_help=True, rich_markup_mode=None)


def is_typed(context: typer.Context, parameter: str) -> bool:
    """As opposed to taken from the environment."""
    source = context.get_parameter_source(parameter)
    return source is not None and source.name == "COMMANDLINE"


def chosen_token(context: typer.Context, token: str | None, token_file: Path | None) -> str:
    """An option wins over the environment. Between two of a kind, we do not guess."""
    from blobtool.client import read_token

    if token and token_file and is_typed(context, "token") == is_typed(context, "token_file"):
        raise typer.BadParameter(
            "give --token or --token-file (BLOBTOOL_TOKEN or BLOBTOOL_TOKEN_FILE), not both."
        )
    if token_file and not (token and is_typed(context, "token")):
        return read_token(token_file)
    if not token:
        raise typer.BadParameter("give --token-file FILE, or set BLOBTOOL_TOKEN_FILE.")
    return token


def remote(action: Callable[..., Answer]) -> Callable[..., None]:
    """Make a command of a function that takes a client first, by adding the service's options."""

    def command(
        *,
        context: typer.Context,
        server: Server = None,
        token: Token = None,
        token_file: TokenFile = None,
        ca: Authority = None,
        certificate: Certificate = None,
        as_json: JsonFlag = False,
        **own: object,
    ) -> None:
        from blobtool.client import Client

        if not server:
            raise typer.BadParameter("give --server URL, or set BLOBTOOL_SERVER.")
        token = chosen_token(context, token, token_file)
        with Client(server, token, ca=ca, certificate=certificate) as client:
            _show(_run(action, client, own), as_json)

    _, *own_parameters = inspect.signature(action).parameters.values()
    *shared, _ = inspect.signature(command).parameters.values()
    parameters = [*own_parameters, *shared]
    functools.update_wrapper(command, action)
    vars(command).pop("__wrapped__")
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {p.name: p.annotation for p in parameters}
    return command


def _run(action: Callable[..., Answer], client: "Client", own: dict[str, object]) -> Answer:
    from pydantic import ValidationError

    from blobtool.api.common import in_words

    try:
        return action(client, **own)
    except ValidationError as error:
        raise BlobtoolError(in_words(error)) from error


def _show(answer: Answer, as_json: bool) -> None:
    from pydantic_core import to_jsonable_python

    if as_json:
        print_json(to_jsonable_python(answer.document))
    else:
        for line in answer.lines:
            print(printable(line))
    if answer.failure:
        raise BlobtoolError(answer.failure)
