"""As many versions of a model as a run needs."""

from pathlib import Path

import numpy as np

from blobtool.blob import Blob, derive, load_blob, make_probe, pack, unpack
from blobtool.runtimes import random_samples

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "digits-int8-v1.tflite"


def variant(blob: Blob, seed: int) -> Blob:
    """Flips the lowest bit of some of the weights in the largest tensor."""
    tensor = max(blob.tensors, key=lambda tensor: tensor.data.size)
    weights = np.frombuffer(tensor.data.of(blob.data), np.uint8).copy()
    weights[::4] ^= np.random.default_rng(seed).integers(0, 2, len(weights[::4]), np.uint8)
    return derive(blob, {tensor: weights.tobytes()})


def series(paths: list[Path], count: int) -> list[Blob]:
    """The given models, and then variants of the last."""
    blobs = [load_blob(path) for path in paths[:count]]
    while len(blobs) < count:
        blobs.append(variant(blobs[-1], len(blobs)))
    return blobs


def failing_its_probe(blob: Blob) -> Blob:
    """Its weights were spoilt after the probe's expected output had been computed."""
    model = unpack(blob)
    probe = make_probe(model, [samples[0] for samples in random_samples(model)])
    probed = pack(model, blob.options, probe=probe)
    data = bytearray(probed.data)
    for tensor in probed.tensors:
        if len(tensor.shape) > 1:
            data[tensor.data.offset : tensor.data.offset + tensor.data.size] = bytes(
                tensor.data.size
            )
    return Blob.parse(bytes(data))
