"""What the simulated application does with a model: it runs its probe, and reports metrics."""

from collections.abc import Callable, Mapping

from blobtool.blob import Blob
from blobtool.errors import BlobtoolError
from blobtool.model.arena import arena_estimate
from blobtool.update import StatusCode


def probe_test(
    runtime: str | None, say: Callable[[str], None], arena: int = 0
) -> Callable[[bytes], bool | StatusCode]:
    """A blob without a probe passes. `runtime` is used if this computer can have it."""

    def passes(data: bytes) -> bool | StatusCode:
        try:
            blob = Blob.parse(data)
        except BlobtoolError:
            return True  # The receiver installs any bytes, and there is no probe in these.
        has_arena = arena and runtime in (None, "tflite-micro")
        if has_arena and blob.model and arena < arena_estimate(blob.model):
            return StatusCode.ALLOCATION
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


def reporter(metrics: Mapping[str, float | None]) -> Callable[[bytes], dict[str, float]]:
    """A metric without a value takes the model's key of that name, if that is a number."""

    def metrics_of(data: bytes) -> dict[str, float]:
        try:
            keys = Blob.parse(data).keys
        except BlobtoolError:
            keys = {}
        found = {name: keys.get(name) if n is None else n for name, n in metrics.items()}
        return {name: float(n) for name, n in found.items() if isinstance(n, int | float)}

    return metrics_of
