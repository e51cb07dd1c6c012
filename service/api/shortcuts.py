"""Polls, downloads and reports are nearly all of the work, so they skip the web framework.

A shortcut takes only a request that is plainly in order. Any other falls through to the ordinary
route, which calls the same functions and words the refusals.
"""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import parse_qsl

from pydantic import ValidationError
from sqlalchemy import bindparam
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope

from blobtool.api.updates import Poll, Report
from service.api.downloads import serve
from service.api.rate_limits import RateLimits
from service.api.routing import MAX_JSON_BYTES
from service.fleet.context import FleetContext
from service.fleet.device_requests import DeviceRequest
from service.fleet.idle_polls import IdlePolls
from service.fleet.locked_device import DEVICES, LockedDevice, locking
from service.fleet.packages import plain_download_for
from service.tokens.principal import DEVICE_PREFIX, Principal, digest_of

POLL, REPORT = "/v1/d/poll", "/v1/d/report"
_BY_TOKEN = locking(DEVICES.c.token_digest == bindparam("digest"))
_UPDATE = re.compile(r"/v1/d/u/([0-9a-f]+)")
_THREADS = 16


class Shortcuts:
    def __init__(self, context: FleetContext, polls: IdlePolls, limits: RateLimits) -> None:
        self._context, self._polls, self._limits = context, polls, limits
        self._threads = ThreadPoolExecutor(_THREADS, "device")

    async def answer(
        self, scope: Scope, receive: Receive, token: str
    ) -> tuple[Response | None, Receive]:
        """Also the way to read the request's body from its start."""
        request = scope["method"], scope["path"]
        is_plain = token.startswith(DEVICE_PREFIX) and not scope["query_string"]
        if request == ("GET", POLL):
            query = dict(parse_qsl(scope["query_string"].decode("latin-1"), True))
            if idle := await self._polls.answer(token, query):
                self._limits.charge(token, idle.role)
                return _json(idle.body), receive
            return await self._run(
                self._serve_device, token, DeviceRequest.poll
            ) if is_plain else None, receive
        if is_plain and request[0] == "GET" and (update := _UPDATE.fullmatch(request[1])):
            return await self._run(self._download, token, update[1], Request(scope)), receive
        if request != ("POST", REPORT) or not is_plain:
            return None, receive
        first = await receive()
        answer = None
        if report := _report_in(first):
            answer = await self._run(
                self._serve_device, token, partial(DeviceRequest.take_report, report=report)
            )
        return answer, _replaying(first, receive)

    async def _run(self, job: Callable[..., Response | None], *given: object) -> Response | None:
        return await asyncio.get_running_loop().run_in_executor(self._threads, job, *given)

    def _serve_device(
        self, token: str, speak: Callable[[DeviceRequest], Poll | None]
    ) -> Response | None:
        with self._context.writing() as tx:
            if (device := LockedDevice.find(tx, _BY_TOKEN, digest=digest_of(token))) is None:
                return None
            self._limits.charge(token, "device")
            tx.actor = Principal(device.row["id"], device.name, "device").actor
            poll = speak(DeviceRequest(device))
        return _json(poll.model_dump_json().encode()) if poll else Response(status_code=204)

    def _download(self, token: str, update_id: str, request: Request) -> Response | None:
        with self._context.glancing() as tx:
            if (download := plain_download_for(tx, digest_of(token), update_id)) is None:
                return None
        self._limits.charge(token, "device")
        return serve(request, download)


def route_of(path: str) -> str | None:
    """The route that a shortcut stands in for."""
    return "/v1/d/u/{id}" if _UPDATE.fullmatch(path) else path if path in (POLL, REPORT) else None


def _json(body: bytes) -> Response:
    return Response(body, headers={"Cache-Control": "no-store"}, media_type="application/json")


def _report_in(message: Message) -> Report | None:
    try:
        is_whole = not message.get("more_body") and len(message.get("body", b"")) <= MAX_JSON_BYTES
        return Report.model_validate_json(message.get("body", b"")) if is_whole else None
    except ValidationError:
        return None


def _replaying(first: Message, receive: Receive) -> Receive:
    unread = [first]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
