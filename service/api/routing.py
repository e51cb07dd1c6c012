"""How a route says who may call it, and what it is handed."""

import tempfile
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from anyio import to_thread
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.routing import APIRoute
from starlette.types import Message

from blobtool.api.common import ErrorBody, Line
from service.api.state import AppState, state_of
from service.core.errors import ServiceError, TooLarge, Unavailable
from service.core.paging import Paging
from service.fleet.context import FleetContext, FleetTransaction
from service.tokens.principal import Principal, roles_for

MAX_JSON_BYTES = 1 << 18
BINARY = "application/octet-stream"
_TEXT_SCHEMA = {"schema": {"type": "string", "format": "binary"}}
_IN_MEMORY = 1 << 20
Result = TypeVar("Result")


@dataclass(frozen=True)
class Caller:
    app: AppState
    principal: Principal

    @property
    def context(self) -> FleetContext:
        return self.app.context

    def reading(self) -> AbstractContextManager[FleetTransaction]:
        return self.context.reading(self.principal.actor)

    def writing(self) -> AbstractContextManager[FleetTransaction]:
        return self.context.writing(self.principal.actor)


async def _caller(request: Request) -> Caller:
    return Caller(state_of(request), request.scope["principal"])


async def _paging(
    limit: Annotated[int, Query(ge=1, le=1000)] = 100, after: Line | None = None
) -> Paging:
    return Paging(limit, after)


Call = Annotated[Caller, Depends(_caller)]
Paged = Annotated[Paging, Depends(_paging)]


def allow(*least: str, upload: str | None = None) -> dict[str, Any]:
    """A route's `openapi_extra`: its roles, and the media type of a body that is not JSON."""
    extra: dict[str, Any] = {"x-roles": roles_for(*least), "security": [{"token": []}]}
    if upload:
        extra["requestBody"] = {"required": True, "content": {upload: _TEXT_SCHEMA}}
    return extra


def gives(media_type: str) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`, for an answer that is not JSON."""
    return {200: {"content": {media_type: _TEXT_SCHEMA}}}


class GuardedRoute(APIRoute):
    """Checks the role before the body is read. A route without `allow` cannot be defined."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        roles = (self.openapi_extra or {})["x-roles"]
        takes_json = self.body_field is not None

        async def guarded(request: Request) -> Response:
            request.scope["principal"].require(*roles)
            return await handle(await _with_json_body(request) if takes_json else request)

        return guarded


async def _with_json_body(request: Request) -> Request:
    """Read a small body, and take it for JSON whatever `curl -d` or a device calls it."""
    body = b"".join([chunk async for chunk in limited_body(request, MAX_JSON_BYTES)])
    headers = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
    request.scope["headers"] = [*headers, (b"content-type", b"application/json")]

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    return Request(request.scope, receive)


async def limited_body(request: Request, limit: int) -> AsyncIterator[bytes]:
    too_large = TooLarge(f"the request is over the limit of {limit:,} bytes. Send less.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    size = 0
    async for chunk in request.stream():
        size += len(chunk)
        if size > limit:
            raise too_large
        yield chunk


async def with_upload(request: Request, limit: int, use: Callable[[bytes], Result]) -> Result:
    """Call `use` on the body, in a thread. Bodies wait on disk, so that few are in memory."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise ServiceError("send the file itself as the body, as `curl --data-binary @FILE` does.")
    app = state_of(request)
    context = app.context

    def finish() -> Result:
        with context.heavy:
            spool.seek(0)
            return use(spool.read())

    try:
        with tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=str(context.settings.data)) as spool:
            async for chunk in limited_body(request, limit):
                spool.write(chunk)
            return await to_thread.run_sync(finish, limiter=app.upload_threads)
    except OSError as error:
        raise Unavailable(
            f"the service cannot hold the upload: {error.strerror}. Check its free space."
        ) from error


def new_router(tag: str) -> APIRouter:
    errors = {"model": ErrorBody, "description": "A refusal, or an outage."}
    return APIRouter(
        tags=[tag],
        route_class=GuardedRoute,
        responses={"4XX": errors, "5XX": errors},
        generate_unique_id_function=lambda route: route.name,
    )
