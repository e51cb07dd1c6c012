"""Carries the requests of a simulated device's C fleet client, as an SDK's HTTP client would."""

import time
from collections.abc import Callable
from pathlib import Path

import httpx
from pydantic import ValidationError

from blobtool.api.common import ErrorBody
from blobtool.client.credentials import is_local, parse_server, tls_context
from device_agent.sim.device import FleetRequest, SimDevice

Carrier = Callable[[FleetRequest], tuple[int, bytes]]

_TIMEOUT = httpx.Timeout(30.0, connect=5.0)


class HttpCarrier:
    """Says once what goes wrong, and leaves it to the C client when to try again."""

    def __init__(self, server: str, ca: Path | None, say: Callable[[str], None]) -> None:
        url = parse_server(server)
        self._http = httpx.Client(
            base_url=url,
            timeout=_TIMEOUT,
            verify=tls_context(ca, None) if url.scheme == "https" else True,
            trust_env=not is_local(url),
        )
        self._say = say
        self._complaint = ""

    def __call__(self, request: FleetRequest) -> tuple[int, bytes]:
        """The answer's status, or 0, and as much of its body as came."""
        headers = {"Authorization": f"Bearer {request.token}", "Accept-Encoding": "identity"}
        if request.body:
            method, headers["Content-Type"] = "POST", "application/octet-stream"
        else:
            method, headers["Range"] = "GET", f"bytes={request.first}-{request.last}"
        status, body, complaint = 0, bytearray(), ""
        try:
            with self._http.stream(
                method, request.path, headers=headers, content=request.body
            ) as r:
                status = r.status_code
                for piece in r.iter_raw():
                    body += piece
        except httpx.HTTPError as error:
            complaint = f"no answer from {self._http.base_url}: {str(error) or 'timed out'}"
        if status >= 300:
            complaint = f"the service answered {status}: {_message(bytes(body))}"
        if complaint and complaint != self._complaint:
            self._say(complaint)
        self._complaint = complaint
        return status, bytes(body)

    def close(self) -> None:
        self._http.close()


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
    device.take_answer(*carry(request), clock())
    return 0.0
