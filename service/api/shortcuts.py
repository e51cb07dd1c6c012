"""Polls and reports are nearly all of the service's work, so they skip the web framework.

A shortcut takes only a request that is plainly in order. Any other falls through to the ordinary
route, which calls the same functions and words the refusals.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple
from urllib.parse import parse_qsl

from pydantic import ValidationError
from sqlalchemy import bindparam
from starlette.types import Message, Receive, Scope

from blobtool.api.updates import Poll, Report
from service.api.limits import RateLimits
from service.api.routing import MAX_JSON_BYTES
from service.core.context import Context
from service.fleet.quick import QuickPolls
from service.fleet.store import DEVICES, LockedDevice, locking
from service.fleet.visits import Visit
from service.tokens.principal import DEVICE_PREFIX, digest_of

POLL, REPORT = "/v1/d/poll", "/v1/d/report"
_BY_TOKEN = locking(DEVICES.c.token_digest == bindparam("digest"))
_THREADS = 8


class Answer(NamedTuple):
    status: int
    body: bytes = b""


class Shortcuts:
    def __init__(self, context: Context, polls: QuickPolls, limits: RateLimits) -> None:
        self._context, self._polls, self._limits = context, polls, limits
        self._threads = ThreadPoolExecutor(_THREADS, "device")

    async def answer(self, scope: Scope, receive: Receive, token: str) -> Answer | Receive:
        """Or else the way to read the request's body from its start."""
        request = scope["method"], scope["path"]
        is_plain = token.startswith(DEVICE_PREFIX) and not scope["query_string"]
        if request == ("GET", POLL):
            query = dict(parse_qsl(scope["query_string"].decode("latin-1"), True))
            if idle := await self._polls.answer(token, query):
                self._limits.charge(token, idle.role)
                return Answer(200, idle.body)
            return (is_plain and await self._visit(token, Visit.poll)) or receive
        if request != ("POST", REPORT) or not is_plain:
            return receive
        first = await receive()
        report = _report_in(first)
        answer = report and await self._visit(token, partial(Visit.take_report, report=report))
        return answer or _replaying(first, receive)

    async def _visit(self, token: str, speak: Callable[[Visit], Poll | None]) -> Answer | None:
        def visit() -> Answer | None:
            with self._context.writing() as tx:
                if (device := LockedDevice.find(tx, _BY_TOKEN, digest=digest_of(token))) is None:
                    return None
                self._limits.charge(token, "device")
                tx.actor = f"device:{device.name}"
                poll = speak(Visit(device))
            return Answer(200, poll.model_dump_json().encode()) if poll else Answer(204)

        return await asyncio.get_running_loop().run_in_executor(self._threads, visit)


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
