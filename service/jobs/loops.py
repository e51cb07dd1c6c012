"""Threads that do something again and again, through outages."""

import threading
from collections.abc import Callable

from service.core.errors import Unavailable
from service.core.logs import log_failure

_AFTER_FAILURE_SECONDS = 1
_JOIN_SECONDS = 5


class Loop:
    def __init__(
        self, step: Callable[[], None], seconds: float, wake: threading.Event | None = None
    ) -> None:
        self._step, self._seconds = step, seconds
        self._wake, self._stopping = wake or threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()
        self._thread.join(_JOIN_SECONDS)

    def _run(self) -> None:
        while not self._stopping.is_set():
            if not log_if_it_fails(self._step):
                self._stopping.wait(_AFTER_FAILURE_SECONDS)
            self._wake.wait(self._seconds)
            self._wake.clear()


def log_if_it_fails(step: Callable[[], None]) -> bool:
    try:
        step()
    except Exception as error:
        log_failure("background work failed", error, expected=isinstance(error, Unavailable))
        return False
    return True
