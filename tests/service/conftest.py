from contextlib import ExitStack

import pytest

from tests.service.harness import Service
from tests.service.servers import Postgres, Seaweed


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def seaweed():
    with Seaweed() as server:
        yield server


@pytest.fixture(params=["sqlite-disk", pytest.param("postgres-s3", marks=pytest.mark.long)])
def new_backend(request):
    """Makes the settings of an empty database and store, for each set-up in turn."""
    if request.param == "sqlite-disk":
        return dict
    database, store = request.getfixturevalue("postgres"), request.getfixturevalue("seaweed")
    return lambda: database.new_schema() | store.new_store()


@pytest.fixture
def start(tmp_path):
    """Starts a service in this process, with the given settings."""
    with ExitStack() as running:
        yield lambda **settings: running.enter_context(
            Service({"data": tmp_path / "data"} | settings)
        )


@pytest.fixture
def service(start, new_backend):
    return start(**new_backend())
