"""The first thing that a request meets: it checks the token, then counts and logs the request."""

import logging
import time

from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.api.errors import response_for
from service.api.shortcuts import Shortcuts, route_of
from service.api.state import AppState
from service.core.errors import Unauthorized
from service.core.logs import log
from service.fleet.enrolment import identify
from service.tokens.principal import Principal

_GUARDED = "/v1/", "/metrics"


class AccessMiddleware:
    def __init__(self, app: ASGIApp, state: AppState) -> None:
        self._app = app
        self._context, self._limits, self._metrics = state.context, state.limits, state.metrics
        self._shortcuts = Shortcuts(state.context, state.idle_polls, state.limits)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 0

        async def watch(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._handle(scope, receive, watch)
        except Exception as error:
            if status:
                raise
            await response_for(error)(scope, receive, watch)
        self._note(scope, status, time.perf_counter() - started)

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].startswith(_GUARDED):
            token = _bearer(scope)
            answer, receive = await self._shortcuts.answer(scope, receive, token)
            if answer:
                return await answer(scope, receive, send)
            scope["principal"] = principal = await run_in_threadpool(self._authenticate, token)
            self._limits.charge(token, principal.role)
        await self._app(scope, receive, send)

    def _authenticate(self, token: str) -> Principal:
        with self._context.glancing() as tx:
            return identify(tx, token)

    def _note(self, scope: Scope, status: int, seconds: float) -> None:
        route = route_of(scope["path"]) or getattr(scope.get("route"), "path", "other")
        self._metrics.count_request(route, status, seconds)
        routine = status < 400 and (scope["method"] in ("GET", "HEAD") or "/v1/d/" in route)
        principal = scope.get("principal")
        log(
            "request",
            logging.DEBUG if routine else logging.INFO,
            method=scope["method"],
            path=scope["path"],
            status=status,
            ms=round(seconds * 1000, 1),
            actor=principal and principal.actor.name,
        )


def _bearer(scope: Scope) -> str:
    for name, value in scope["headers"]:
        if name == b"authorization":
            scheme, _, token = value.decode("latin-1").partition(" ")
            if scheme.lower() == "bearer":
                return str(token.strip())
    raise Unauthorized("the request has no token. Send the header `Authorization: Bearer TOKEN`.")
