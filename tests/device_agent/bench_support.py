"""Blobs, updates and devices for the agent's tests."""

import functools
import random

from blobtool.blob import PackOptions, load_blob, pack
from blobtool.delta import Profile, diff
from blobtool.release import release_of, sign
from blobtool.update import build_update
from device_agent.sim import DeviceSpec, LineSettings, PartitionSpec, SimDevice
from tests.support import ROOT

V1 = ROOT / "examples" / "digits-int8-v1.tflite"
V2 = ROOT / "examples" / "digits-int8-v2.tflite"
USB = LineSettings(baud=115200, latency=0.016)


@functools.cache
def example(path):
    return load_blob(path)


@functools.cache
def noise(size, seed=0):
    """A blob that no coder shrinks, so its update has about its size."""
    return pack(random.Random(seed).randbytes(size), PackOptions(raw=True))


def changed(blob, start, size):
    data = bytearray(blob.data[: len(blob.data) - 256])
    data[start : start + size] = random.Random(start).randbytes(size)
    return pack(bytes(data), PackOptions(raw=True))


@functools.cache
def update_to(blob, base=None, key=None, sequence=0, partition="model", window=0):
    release = release_of(blob, "sim", partition, sequence)
    release = sign(release, key) if key else release
    return build_update(release.to_bytes(), diff(base, blob, Profile(window=window)))


def small_device(*, slots=2, builtin=None, staging_size=None, **spec):
    partition = PartitionSpec(
        slot_size=1 << 17, slots=slots, builtin=builtin, staging_size=staging_size
    )
    return SimDevice(DeviceSpec(**{"partitions": (partition,)} | spec))
