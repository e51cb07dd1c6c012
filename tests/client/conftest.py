import pytest

from tests.client.live import as_operator


@pytest.fixture
def live(tmp_path, monkeypatch):
    with as_operator(tmp_path, monkeypatch) as service:
        yield service
