"""Turns every failure into the one error shape."""

from collections.abc import Mapping
from typing import Any, get_args

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from sqlalchemy.exc import IntegrityError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from blobtool.api.common import DeviceName, Key, Line, Name, Sha256, Tag
from blobtool.errors import BlobtoolError
from blobtool.text import printable
from service.core.errors import Conflict, ServiceError, Unavailable
from service.core.logs import log_failure

_CODES = {404: "not_found", 405: "method_not_allowed", 416: "bad_range", 500: "internal"}
_PATTERNS = {
    get_args(kind)[1].pattern: words
    for kind, words in [
        (Sha256, "give a whole SHA-256, as 64 lower-case hex digits"),
        (Name, "use letters, digits and . _ + -, and start with a letter or a digit"),
        (DeviceName, "give a name without / that starts with no dot and has no space at an end"),
        (Tag, "give a tag without = , ; or |"),
        (Key, "give a key without ="),
        (Line, "give one line of text"),
    ]
}
_HANDLED = BlobtoolError, RequestValidationError, HTTPException, IntegrityError, ClientDisconnect


def error_response(
    status: int, message: str, headers: Mapping[str, str] | None = None, code: str | None = None
) -> Response:
    problem = {"code": code or _CODES.get(status, "invalid"), "message": printable(message)}
    return JSONResponse({"error": problem}, status, headers)


def response_for(error: Exception) -> Response:
    match error:
        case ServiceError():
            return _refusal(error)
        case BlobtoolError():
            return error_response(422, str(error))
        case RequestValidationError():
            return error_response(422, "; ".join(map(_in_words, error.errors()[:3])) + ".")
        case HTTPException():
            message = f"{error.detail}. /openapi.json lists the routes and what they take."
            return error_response(error.status_code, message, error.headers)
        case IntegrityError():
            return _refusal(Conflict("another request changed this at the same time. Try again."))
        case ClientDisconnect():
            return error_response(400, "the request was cut off. Send it again.")
    log_failure("request failed", error, expected=False)
    return error_response(500, "the service has a fault. Its log has the details.")


def _refusal(error: ServiceError) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if error.status == 401 else {}
    if error.retry_after:
        headers["Retry-After"] = str(error.retry_after)
    if isinstance(error, Unavailable):
        log_failure("outage", error, expected=True)
    return error_response(error.status, str(error), headers, error.code)


def _in_words(problem: Mapping[str, Any]) -> str:
    if problem["type"] == "json_invalid":
        return f"the body is not JSON: {problem['ctx']['error']} at character {problem['loc'][1]}"
    field = ".".join(map(str, problem["loc"][1:] or problem["loc"]))[:100]
    if problem["type"] == "extra_forbidden":
        return f"{field}: there is no such key, so check its spelling"
    if words := _PATTERNS.get(problem.get("ctx", {}).get("pattern")):
        return f"{field}: {words}"
    return f"{field}: {problem['msg'].removeprefix('Value error, ')}"


def handle_errors(app: FastAPI) -> None:
    async def handle(_request: Request, error: Exception) -> Response:
        return response_for(error)

    for kind in _HANDLED:
        app.add_exception_handler(kind, handle)
