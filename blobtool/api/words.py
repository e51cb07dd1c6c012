"""Says in one line why values that a person typed do not make a valid request."""

from pydantic import ValidationError

_PHRASES = {
    "missing": "is missing",
    "extra_forbidden": "is not a known key",
    "string_pattern_mismatch": "is empty or has a character that is not allowed",
    "string_type": "must be text, in quotes",
}


def in_words(error: ValidationError) -> str:
    problem = error.errors()[0]
    # People count from 1, and "devices 2" reads better as "device 2".
    steps = [f"\0{step + 1}" if isinstance(step, int) else f" {step}" for step in problem["loc"]]
    place = "".join(steps).replace("s\0", " ").replace("\0", " ").removesuffix(" [key]").strip()
    value = problem["input"]
    if isinstance(value, str | int | float):
        place += f" `{str(value)[:60]}`"
    if phrase := _PHRASES.get(problem["type"]):
        return f"{place} {phrase}. Correct it."
    if problem["type"] == "value_error":
        return f"{place}: {problem['msg'].removeprefix('Value error, ')}.".removeprefix(": ")
    return f"{place}: {problem['msg'][0].lower()}{problem['msg'][1:]}. Correct it."
