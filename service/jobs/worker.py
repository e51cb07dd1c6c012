"""A worker runs jobs and watches rollouts. It may share a process with the API, or have its own."""

import secrets
from functools import partial
from typing import TYPE_CHECKING

from service.core.context import Context
from service.core.logs import log
from service.fleet.watch import watch_rollouts
from service.jobs.dispatch import beat, dispatch, sign_off
from service.jobs.loops import Loop, attempt

if TYPE_CHECKING:
    from service.jobs.queue import DbosQueue

_DISPATCH_SECONDS = 0.5
_TIDY_SECONDS = 60


class Worker:
    def __init__(self, context: Context) -> None:
        self._context, self._name = context, secrets.token_hex(8)
        self._queue: DbosQueue | None = None
        settings = context.settings
        self._loops = [
            Loop(partial(beat, context, self._name), settings.lease_seconds / 3),
            Loop(self._dispatch, _DISPATCH_SECONDS, context.jobs_waiting),
            Loop(partial(watch_rollouts, context), settings.tick_seconds),
            Loop(self._free_stalled, settings.lease_seconds / 3),
            Loop(self._tidy, _TIDY_SECONDS),
        ]

    def stop(self) -> None:
        for loop in self._loops:
            loop.stop()
        attempt(partial(sign_off, self._context, self._name))
        if self._queue:
            self._queue.close()

    def _dispatch(self) -> None:
        if self._queue is None:
            # Loading DBOS takes a second or two, which the API need not wait for.
            from service.jobs.queue import DbosQueue

            self._queue = DbosQueue(self._context, self._name)
            log("worker started", worker=self._name)
        dispatch(self._context, self._queue)

    def _free_stalled(self) -> None:
        if self._queue:
            self._queue.forget_stalled()

    def _tidy(self) -> None:
        if self._queue:
            self._queue.forget_ended()
