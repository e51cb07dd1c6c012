"""Blobs and updates for the receiver's tests."""

import functools
import random
from dataclasses import replace

from blobtool.blob import Blob, PackOptions, pack
from blobtool.delta import Profile, diff
from blobtool.release import PrivateKey, Release, sign
from blobtool.update import EncryptionKey, build_update

KEY, OTHER_KEY, STRANGER = (PrivateKey.generate() for _ in range(3))
SECRET = EncryptionKey.generate()
_NEW_BYTES = 11_000


@functools.cache
def version(number, unit=20_480):
    """A blob of 2.25 units. From one version to the next, the second unit stays. The other parts
    get new bytes, more than fit between two checkpoints, and have bytes that move or repeat."""
    steady = random.Random(0).randbytes(1500) * (unit // 600)
    fresh = random.Random(number + 1)
    drift = 100 + 37 * (number % 5)
    first = fresh.randbytes(_NEW_BYTES + unit // 8 % 4096) + steady[drift:]
    last = fresh.randbytes(min(_NEW_BYTES, unit // 8)) + first[-drift:] + steady
    return pack(first[:unit] + steady[:unit] + last[: unit // 4 + drift], PackOptions(raw=True))


@functools.cache
def _patch(old, new, window):
    return diff(old and Blob.parse(old), Blob.parse(new), Profile(codec=2, window=window))


def patch(old, new, window=0):
    return _patch(old and old.data, new.data, window)


def release(blob, sequence=1, key=None, **changes):
    plain = Release("rig", "model", sequence, blob and blob.sha256, len(blob.data) if blob else 0)
    changed = replace(plain, **changes)
    return (sign(changed, key) if key else changed).to_bytes()


def update(old, new, sequence=1, key=None, *, window=0, target=None, **changes):
    return build_update(
        release(new, sequence, key, **changes),
        patch(old, new, window),
        target=target and target.data,
        result=new.data,
    )


def update_for(device, old, new, *arguments, **options):
    """An update in the profile that the device asks for."""
    return update(old, new, *arguments, window=device.report().window, **options)
