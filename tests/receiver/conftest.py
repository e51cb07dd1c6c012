import pytest

from tests.receiver.rig import Device
from tests.receiver.updates import update, version


@pytest.fixture
def device():
    """Two slots, running version 1."""
    return Device().install(update(None, version(1)))


@pytest.fixture
def one_slot():
    """One slot, running version 1."""
    return Device(slots=1).install(update(None, version(1)))
