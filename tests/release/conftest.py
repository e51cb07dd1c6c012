import pytest

from blobtool.release import Needs, PrivateKey, Release
from tests.release.c_release import LIBRARIES, CRelease


@pytest.fixture(scope="session", params=LIBRARIES)
def c(request, tmp_path_factory):
    return CRelease(request.param, tmp_path_factory.mktemp("release"))


@pytest.fixture
def key():
    return PrivateKey.generate()


@pytest.fixture
def release():
    needs = Needs("tflite", "ethos-u55-128", "kws-2", "0123456789abcdef", None, None, ("ADD",), 9)
    return Release("doorbell", "model", 7, "ab" * 32, 50_000, needs)
