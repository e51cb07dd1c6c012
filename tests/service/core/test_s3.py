"""The store against SeaweedFS, through a relay that can be slow and that sees what is sent."""

import random
from urllib.parse import urlsplit

import pytest

from service.core.errors import Unavailable
from service.core.settings import Settings
from service.core.store import Store
from tests.service.servers import Relay, free_port

pytestmark = pytest.mark.long


@pytest.fixture
def relay(seaweed):
    with Relay(urlsplit(seaweed.new_store()["s3_endpoint"]).port) as relay:
        yield relay


@pytest.fixture
def open_store(seaweed, relay):
    through = seaweed.new_store() | {"s3_endpoint": f"http://127.0.0.1:{relay.port}"}
    return lambda **more: Store(Settings(**through, **more))


def test_explicit_settings_take_nothing_from_aws_variables(open_store, relay, monkeypatch):
    for name in "SESSION_TOKEN", "TOKEN", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY":
        monkeypatch.setenv(f"AWS_{name}", "of-another-account")
    for name in "ENDPOINT", "ENDPOINT_URL", "ENDPOINT_URL_S3":
        monkeypatch.setenv(f"AWS_{name}", f"http://127.0.0.1:{free_port()}")
    store = open_store()
    store.put("blobs/a", b"data")
    assert store.get("blobs/a") == b"data"
    assert b"Credential=test/" in relay.sent and b"of-another-account" not in relay.sent


def test_a_slow_transfer_may_take_longer_than_the_timeout(open_store, relay):
    data, store = random.Random(1).randbytes(2 << 20), open_store(s3_timeout_seconds=3)
    relay.bytes_per_second = len(data) / 4
    store.put("blobs/a", data)
    assert store.get("blobs/a") == data


def test_a_store_that_stalls_is_reported_as_a_timeout(open_store, relay):
    open_store().put("blobs/a", bytes(1 << 20))
    store = open_store(s3_timeout_seconds=0.2)
    relay.bytes_per_second = 20_000  # It passes 64 KiB at a time, so a body stops for seconds.
    for transfer in lambda: store.get("blobs/a"), lambda: store.put("blobs/b", bytes(1 << 20)):
        with pytest.raises(Unavailable, match=r"timed out.*S3_TIMEOUT_SECONDS") as caught:
            transfer()
        assert "space" not in str(caught.value)


def test_a_socks_proxy_is_named_with_the_way_around_it(open_store, proxy, monkeypatch):
    proxy(f"socks5h://127.0.0.1:{free_port()}")
    with pytest.raises(Unavailable, match=r"SOCKS.*NO_PROXY"):
        open_store().check()
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    open_store().check()
