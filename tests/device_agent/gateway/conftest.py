import pytest

from tests.client.live import as_operator
from tests.device_agent.gateway.site import Site


@pytest.fixture
def site(tmp_path, monkeypatch):
    with as_operator(tmp_path, monkeypatch, poll_seconds=1) as live:
        yield Site(live)
