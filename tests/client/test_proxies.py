import httpx
import pytest
from starlette.responses import JSONResponse

from blobtool.client import Client, Unavailable
from blobtool.errors import BlobtoolError
from tests.client.live import serving
from tests.service.servers import Relay, free_port


def test_a_socks_proxy_is_used_except_for_loopback(proxy):
    with (
        serving(JSONResponse({"name": "ci", "role": "viewer"})) as url,
        Relay(httpx.URL(url).port, socks=True) as relay,
    ):
        proxy(f"socks5h://127.0.0.1:{relay.port}")
        with Client(url, "t") as direct:
            assert direct.whoami().name == "ci" and not relay.sent
        with Client("http://fleet.invalid", "t") as proxied:
            assert proxied.whoami().name == "ci" and b"fleet.invalid" in relay.sent


def test_a_proxy_that_cannot_be_used_is_named_without_its_password(proxy):
    proxy("socks4://jo:secret@127.0.0.1:1")
    with pytest.raises(BlobtoolError, match="ALL_PROXY") as caught:
        Client("http://fleet.invalid", "t")
    assert "secret" not in str(caught.value)


def test_a_socks_proxy_that_is_down_or_is_none_is_an_outage(proxy):
    with serving(JSONResponse({})) as url:
        for port in free_port(), httpx.URL(url).port:
            proxy(f"socks5://127.0.0.1:{port}")
            with Client("http://fleet.invalid", "t") as client, pytest.raises(Unavailable):
                client.whoami()
