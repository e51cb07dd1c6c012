"""Field types and envelopes that every resource uses, and why a request is not valid."""

from typing import Annotated, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

_CONTROL = r"\x00-\x1f\x7f"

Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._+-]*$", max_length=80)]
DeviceName = Annotated[
    str,
    StringConstraints(
        pattern=rf"^[^{_CONTROL}/ .]([^{_CONTROL}/]*[^{_CONTROL}/ ])?$", max_length=100
    ),
]
Tag = Annotated[str, StringConstraints(pattern=rf"^[^{_CONTROL}=,;|]+$", max_length=80)]
Key = Annotated[str, StringConstraints(pattern=rf"^[^{_CONTROL}=]+$", max_length=80)]
Line = Annotated[str, StringConstraints(pattern=rf"^[^{_CONTROL}]*$", max_length=200)]
Text = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$", max_length=10_000)]
Id = Annotated[int, Field(ge=1, le=2**31 - 1)]
Count = Annotated[int, Field(ge=0, le=2**31 - 1)]
Seconds = Annotated[float, Field(ge=0, le=366 * 86400)]
Percent = Annotated[float, Field(ge=0, le=100)]
Tags = Annotated[list[Tag], Field(max_length=50)]
Attributes = Annotated[dict[Key, Line], Field(max_length=50)]
Metrics = Annotated[dict[Key, Annotated[float, Field(ge=-1e30, le=1e30)]], Field(max_length=50)]

VersionRef = Name
"""A version's hash or its first 8 digits or more, its label, its number, `latest` or `fleet`."""

Action = Literal["install", "clear", "retire-key"]

Item = TypeVar("Item")
_PHRASES = {
    "missing": "is missing",
    "extra_forbidden": "is not a known key",
    "string_pattern_mismatch": "is empty or has a character that is not allowed",
    "string_type": "must be text, in quotes",
}


class Request(BaseModel):
    """What a person sends. A misspelt key is refused, not ignored."""

    model_config = ConfigDict(extra="forbid")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(default=None, description="Pass as `after` to get the next page.")


class Problem(BaseModel):
    code: str = Field(description="A stable word for programs, such as `not_found`.")
    message: str = Field(description="One line: the cause, and what to do.")


class ErrorBody(BaseModel):
    """The body of every 4xx and 5xx answer."""

    error: Problem


def in_words(error: ValidationError) -> str:
    """Says in one line why values that a person typed do not make a valid request."""
    problem = error.errors()[0]
    # People count from 1, and "devices 2" reads better as "device 2".
    steps = [f"\0{step + 1}" if isinstance(step, int) else f" {step}" for step in problem["loc"]]
    field = "".join(steps).replace("s\0", " ").replace("\0", " ").removesuffix(" [key]").strip()
    value = problem["input"]
    if isinstance(value, str | int | float):
        field += f" `{str(value)[:60]}`"
    if phrase := _PHRASES.get(problem["type"]):
        return f"{field} {phrase}. Correct it."
    if problem["type"] == "value_error":
        return f"{field}: {problem['msg'].removeprefix('Value error, ')}.".removeprefix(": ")
    return f"{field}: {problem['msg'][0].lower()}{problem['msg'][1:]}. Correct it."
