"""The simulated application's test of a new model: run its probe in a real runtime."""

from collections.abc import Callable

from blobtool.blob import Blob
from blobtool.errors import BlobtoolError


def probe_test(runtime: str | None, say: Callable[[str], None]) -> Callable[[bytes], bool]:
    """A blob without a probe passes. `runtime` is used if this computer can have it."""

    def passes(data: bytes) -> bool:
        try:
            blob = Blob.parse(data)
        except BlobtoolError:
            return True  # The receiver installs any bytes, and there is no probe in these.
        if blob.probe is None or blob.model is None:
            return True
        return _run_probe(blob, runtime, say)

    return passes


def _run_probe(blob: Blob, runtime: str | None, say: Callable[[str], None]) -> bool:
    from blobtool.runtimes import RUNTIMES

    try:
        return blob.probe is None or blob.probe.passes(
            blob.data, runtime if runtime in RUNTIMES else None
        )
    except BlobtoolError as error:
        say(f"the self-test could not run, so it fails: {error}")
        return False
