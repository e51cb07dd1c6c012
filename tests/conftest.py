import gc
import os
import signal

import pytest

# A shell starts background jobs with Ctrl-C ignored, and every process of the tests would inherit
# that. A handler is not inherited.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Each worker has a core at most, so further threads of numpy's would only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.hookimpl(optionalhook=True, wrapper=True)
def pytest_xdist_auto_num_workers():
    """Many tests wait on servers, so one more worker than cores keeps the cores busy."""
    return (yield) + 1


def pytest_collection_finish():
    """What is imported by now stays, so the collector need not walk it again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture
def proxy(monkeypatch):
    """Makes the given address the only proxy in the environment."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return lambda address: monkeypatch.setenv("ALL_PROXY", address)
