"""Reading a form so that all its mistakes are found at once, each under its field's name."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from typer import BadParameter

from blobtool import values
from blobtool.errors import BlobtoolError
from blobtool.text import counted
from service.core.errors import Forbidden, ServiceError, Unavailable
from service.dashboard.words import span

Value = TypeVar("Value")
Shape = TypeVar("Shape", bound=BaseModel)
Location = tuple[int | str, ...]
FieldAt = Callable[[Location], str]
"""Gives the field that a part of the request came from."""

_WORDS = {
    "missing": "Fill this in.",
    "greater_than": "Give more than {gt}.",
    "greater_than_equal": "Give at least {ge}.",
    "less_than_equal": "Give at most {le}.",
    "int_from_float": "Give a whole number.",
    "string_too_long": "Use at most {max_length} characters.",
    "too_long": "Give at most {max_length}.",
    "time_parsing": "“{input}” is no time of day. Write it like 22:00.",
}
_PATTERNS = {
    "^[A-Za-z0-9]": "Use letters, digits and . _ + -, starting with a letter or a digit.",
    "^https?": "Give a link that starts with https:// or http://.",
    "=,;|": "A tag cannot have any of = ; |.",
}
"""By a part of the pattern that was not matched."""


class Mistakes(ServiceError):
    """Words for each field that is wrong."""

    def __init__(self, fields: Mapping[str, str], status: int = ServiceError.status) -> None:
        super().__init__(f"Check the {counted(len(fields), 'marked field').removeprefix('1 ')}.")
        self.fields, self.status = fields, status


def _first_step(location: Location) -> str:
    return str(location[0])


class FormReader:
    def __init__(self, form: Mapping[str, str]) -> None:
        self._form = form
        self._mistakes: dict[str, str] = {}

    def text(self, name: str) -> str:
        return plain_text(self._form.get(name, ""))

    def is_ticked(self, name: str) -> bool:
        return name in self._form

    def listed(self, name: str) -> list[str]:
        return values.split(self.text(name).splitlines())

    def read(self, name: str, parse: Callable[[str], Value]) -> Value | None:
        """None if the field is empty, or wrong."""
        try:
            return parse(text) if (text := self.text(name)) else None
        except BadParameter as error:
            self.refuse(name, str(error))
            return None

    def version(self) -> dict[str, str]:
        """The choice in a list of versions, as the API's `model` and `version`."""
        model, _, version = self.text("version").partition("/")
        if not version:
            self.refuse("version", "Choose a version.")
        return {"model": model, "version": version}

    def refuse(self, name: str, words: str) -> None:
        self._mistakes.setdefault(name, words)

    def check(
        self, shape: type[Shape], given: Mapping[str, Any], field_at: FieldAt = _first_step
    ) -> Shape | None:
        try:
            return shape.model_validate(given)
        except ValidationError as error:
            for problem in error.errors():
                self.refuse(field_at(problem["loc"]), _in_words(problem))
            return None

    def finish(
        self, shape: type[Shape], given: Mapping[str, Any], field_at: FieldAt = _first_step
    ) -> Shape:
        """The request that the form makes, if nothing in it was wrong."""
        result = self.check(shape, given, field_at)
        if result is None or self._mistakes:
            raise Mistakes(self._mistakes)
        return result


@contextmanager
def blaming(field: str, *others: str) -> Iterator[None]:
    """Put the service's refusal beside a field: one of the others if it names that one."""
    try:
        yield
    except (Mistakes, Forbidden, Unavailable):
        raise
    except BlobtoolError as error:
        name = next((other for other in others if other in str(error)), field)
        raise Mistakes({name: str(error)}, getattr(error, "status", Mistakes.status)) from error


def plain_text(text: str) -> str:
    """A browser sends every line break as CR LF."""
    return "\n".join(text.strip().replace("\r\n", "\n").split("\r"))


def typed_pairs(text: str) -> dict[str, str]:
    """KEY=VALUE, on lines or between commas. A pair that has a line to itself may hold commas."""
    lines = [line for line in text.splitlines() if line.strip()]
    split = (values.split([line]) if line.count("=") > 1 else [line.strip(", ")] for line in lines)
    return values.pairs(pair for pairs in split for pair in pairs)


def typed_metrics(text: str) -> dict[str, float]:
    return {name: values.number(value) for name, value in typed_pairs(text).items()}


def _in_words(problem: ErrorDetails) -> str:
    limits, typed = problem.get("ctx", {}), str(problem["input"])[:60]
    if problem["type"] == "string_pattern_mismatch":
        rule = next((words for part, words in _PATTERNS.items() if part in limits["pattern"]), "")
        return f"“{typed}” is not allowed. {rule}".strip() if typed else _WORDS["missing"]
    if words := _WORDS.get(problem["type"]):
        is_duration = str(problem["loc"][-1]).endswith("_seconds")
        shown = {key: span(n) if is_duration and n else _number(n) for key, n in limits.items()}
        return words.format(input=typed, **shown)
    return problem["msg"].removeprefix("Value error, ")


def _number(limit: object) -> str:
    return f"{limit:,.12g}" if isinstance(limit, int | float) else str(limit)
