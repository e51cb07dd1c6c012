"""Carries the requests of a simulated device's C fleet client, as an SDK's HTTP client would."""

import math
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import httpx
from pydantic import ValidationError

from blobtool.api.common import ErrorBody
from blobtool.client.connection import http_client, retry_after, why_unreachable
from blobtool.client.credentials import parse_server, tls_context
from device_agent.sim.device import FleetRequest, SimDevice

_TIMEOUT = httpx.Timeout(30.0, connect=5.0)
_PROGRESS_LINES = 10


class FleetAnswer(NamedTuple):
    status: int
    """0 if no answer came."""
    body: bytes
    """As much of it as came."""
    retry_after: int = 0


Carrier = Callable[[FleetRequest], FleetAnswer]


class HttpCarrier:
    """Says how the connection and a download go. The C client decides when to try again."""

    def __init__(self, server: str, ca: Path | None, say: Callable[[str], None]) -> None:
        url = parse_server(server)
        self._http = http_client(
            url,
            base_url=url,
            timeout=_TIMEOUT,
            verify=tls_context(ca, None) if url.scheme == "https" else True,
        )
        self._server = str(url).rstrip("/")
        self._say = say
        self._condition = ""

    def __call__(self, request: FleetRequest) -> FleetAnswer:
        headers = {"Authorization": f"Bearer {request.token}", "Accept-Encoding": "identity"}
        if request.body:
            method, headers["Content-Type"] = "POST", "application/octet-stream"
        else:
            method, headers["Range"] = "GET", f"bytes={request.first}-{request.last}"
        response, body, condition = None, bytearray(), f"connected to {self._server}"
        try:
            with self._http.stream(
                method, request.path, headers=headers, content=request.body
            ) as response:
                for piece in response.iter_raw():
                    body += piece
        except httpx.HTTPError as error:
            condition = self._explain(error, answered=response is not None)
        if response is None:
            self._note(condition)
            return FleetAnswer(0, b"")
        status = response.status_code
        if status >= 300:
            condition = f"the service answered {status}: {_message(bytes(body))}"
        self._note(condition)
        if status == 206:
            self._note_progress(request.first, len(body), response.headers.get("content-range", ""))
        wait = math.ceil(retry_after(response)) if status in (429, 503) else 0
        return FleetAnswer(status, bytes(body), wait)

    def close(self) -> None:
        self._http.close()

    def _note(self, condition: str) -> None:
        if condition != self._condition:
            self._say(condition)
        self._condition = condition

    def _note_progress(self, first: int, size: int, content_range: str) -> None:
        """At the start of a download, and whenever it passes another tenth."""
        if not (found := re.search(r"/([1-9][0-9]{0,9})$", content_range)):
            return
        total, done = int(found[1]), first + size
        if not first or done * _PROGRESS_LINES // total > first * _PROGRESS_LINES // total:
            self._say(f"downloaded {done:,} of the update's {total:,} bytes")

    def _explain(self, error: httpx.HTTPError, answered: bool) -> str:
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
            return f"cannot reach {self._server}: {why_unreachable(error)}"
        hung_up = not answered and not isinstance(error, httpx.TimeoutException)
        if hung_up and self._http.base_url.scheme == "http":
            return (
                f"{self._server} hung up without an answer. "
                "If it serves TLS, start its address with https://."
            )
        return f"{self._server} did not finish its answer ({str(error) or 'timed out'})."


def _message(body: bytes) -> str:
    try:
        return ErrorBody.model_validate_json(body).error.message
    except ValidationError:
        return "that is not as blob-service answers. Check its address."


def take_turn(
    device: SimDevice, carry: Carrier, clock: Callable[[], float] = time.monotonic
) -> float:
    """Make the client's next request, if it has one. Gives the seconds until its next turn."""
    device.settle()
    for name, value in device.metrics.items():
        device.measure(name, value)
    request = device.next_request(clock())
    if not isinstance(request, FleetRequest):
        return 0.0 if device.step(0.0) else request
    answer = carry(request)
    device.take_answer(answer.status, answer.body, clock(), answer.retry_after)
    return 0.0
