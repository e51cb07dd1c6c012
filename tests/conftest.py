import os
import signal

import pytest

# A shell starts background jobs with Ctrl-C ignored, and every process of the tests would inherit
# that. A handler is not inherited.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def proxy(monkeypatch):
    """Makes the given address the only proxy in the environment."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return lambda address: monkeypatch.setenv("ALL_PROXY", address)
