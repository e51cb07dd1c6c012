"""Finds the model to go back to. It is then flashed like any other, under a new release."""

from blobtool.blob import Blob
from blobtool.errors import BlobtoolError
from blobtool.release import Partition
from device_agent.bench.cache import BlobCache
from device_agent.bench.flashing import Flasher
from device_agent.bench.payload import Model


def earlier_model(
    flasher: Flasher, cache: BlobCache, partition: str | None, wanted: str | None
) -> Model:
    """The model before the running one, or the one whose hash starts with `wanted`."""
    place = flasher.status.abilities.partition(partition)
    if place.trial:
        raise BlobtoolError("a model is on trial. Restart the device, and it goes back by itself.")
    sha256 = cache.complete(wanted) if wanted else _previous(flasher, cache, place)
    if (data := cache.get(sha256) or flasher.read_back(place, sha256)) is None:
        raise BlobtoolError(
            f"the earlier model {sha256[:12]} was not flashed from this computer, so it is not in "
            "the cache. Give its file to `blob-agent flash`."
        )
    return Model(data, Blob.parse(data))


def _previous(flasher: Flasher, cache: BlobCache, place: Partition) -> str:
    if place.pending and place.active:
        return place.active
    dropped = place.last_failure.sha256 if place.last_failure else None
    noted = cache.previous(flasher.history_key(place.name, place.active or ""))
    for candidate in place.spare if place.slots == 2 else None, noted, place.builtin:
        if candidate and candidate not in (place.active, dropped):
            return candidate
    raise BlobtoolError("no earlier model is known for this device. Flash the one that you want.")
