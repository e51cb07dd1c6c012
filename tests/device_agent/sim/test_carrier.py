"""What `blob-agent sim --server` says of its connection, against servers that each test writes."""

from contextlib import closing

import pytest
from starlette.responses import Response

from device_agent.sim import DeviceSpec, FleetSpec, SimDevice
from device_agent.sim.device import FleetRequest
from device_agent.sim.fleet import HttpCarrier, take_turn
from tests.client.test_client import answering, self_signed, serving

POLL = FleetRequest("/v1/d/bin/poll", "bd_1", b"\1", 0, 0)


def said(url, *requests):
    lines = []
    with closing(HttpCarrier(url, None, lines.append)) as carry:
        for request in requests:
            carry(request)
    return lines


def test_an_outage_and_its_end_are_each_said_once():
    down = Response(b'{"error": {"code": "unavailable", "message": "busy"}}', 503)
    with serving(answering(Response(), Response(), down, down, Response(), Response())) as url:
        connected = f"connected to {url}"
        assert said(url, *[POLL] * 6) == [connected, "the service answered 503: busy", connected]
    assert said(url, POLL, POLL) == [
        f"cannot reach {url}: Connection refused. "
        "Check the address, and that the service is running."
    ]


def test_a_long_download_takes_a_line_for_each_tenth():
    piece = Response(bytes(10), 206, {"Content-Range": "bytes 0-9/400"})
    ranges = [FleetRequest("/u", "bd_1", b"", first, first + 9) for first in range(0, 400, 10)]
    with serving(answering(*[piece] * 40)) as url:
        assert said(url, *ranges)[1:] == [
            f"downloaded {done} of the update's 400 bytes" for done in (10, *range(40, 401, 40))
        ]


def test_the_wrong_scheme_is_named_with_its_remedy(tmp_path):
    with serving(answering(Response())) as url:
        (line,) = said(url.replace("http:", "https:"), POLL)
        assert "it does not speak TLS. Start its address with http://." in line
    (pem := tmp_path / "loopback.pem").write_bytes(self_signed())
    with serving(answering(Response()), ssl_certfile=pem) as url:
        (line,) = said(url.replace("https:", "http:"), POLL)
        assert line.endswith("If it serves TLS, start its address with https://.")
        (line,) = said(url, POLL)
        assert line.endswith("give --ca FILE.")


@pytest.mark.parametrize(("status", "wait"), [(429, 21), (503, 21), (500, 1)])
def test_retry_after_reaches_the_c_client(status, wait):
    device = SimDevice(DeviceSpec(fleet=FleetSpec("door-1", "bd_1")))
    with (
        serving(answering(Response(b"", status, {"Retry-After": "20"}))) as url,
        closing(HttpCarrier(url, None, print)) as carry,
    ):
        waits = [take_turn(device, carry, lambda: 0.0) for _ in range(2)]
    assert waits == [0, pytest.approx(wait, abs=0.14)]
