"""Finds the model to go back to. It is then flashed like any other, under a new release."""

from blobtool.errors import BlobtoolError
from device_agent.bench.holdings import Holdings
from device_agent.bench.payload import Model


def earlier_model(holdings: Holdings, wanted: str | None) -> Model:
    """The model before the running one, or the one whose hash starts with `wanted`."""
    if holdings.place.trial:
        raise BlobtoolError("a model is on trial. Restart the device, and it goes back by itself.")
    sha256 = holdings.cache.complete(wanted) if wanted else holdings.previous()
    if sha256 is None:
        raise BlobtoolError("no earlier model is known for this device. Flash the one you want.")
    if (blob := holdings.fetch(sha256)) is None:
        raise BlobtoolError(
            f"the earlier model {sha256[:12]} is not in this computer's cache, and cannot be read "
            "from the device. Give its file to `blob-agent flash`."
        )
    return Model(blob.data, blob)
