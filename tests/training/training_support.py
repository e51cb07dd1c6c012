"""Small models, and checkpoints written here from the runtimes' documented layout."""

import struct

import numpy as np

from blobtool.blob import derive, load_blob, pack
from blobtool.training.settings import TrainingSettings, with_settings
from examples.model_builder import Graph, dense_model, options, random_layers, serialize
from tests.support import ROOT

EXAMPLES = ROOT / "examples"


def digits(version="v1"):
    return load_blob(EXAMPLES / f"digits-{version}.circle")


def dense(*widths, seed=0, train=None, **settings):
    model = dense_model(random_layers(*widths, seed=seed), "circle")
    if train is not None:
        model = with_settings(model, TrainingSettings(trainable_ops=tuple(train), **settings))
    return pack(model)


def shared_biases(tied=False):
    """Two layers whose biases of zeros lie in one buffer, as ONE's exporter writes them."""
    graph, random = Graph(), np.random.default_rng(0)
    value, biases = graph.input("x", (1, 4)), []
    for layer in range(2):
        if not (tied and layer):
            weights = graph.constant(f"w{layer}", random.normal(size=(4, 4)).astype("f"))
        biases.append(graph.constant(f"b{layer}", np.zeros(4, "f")))
        result = graph.tensor(f"y{layer}", (1, 4))
        inputs = [value, weights, biases[-1]]
        graph.operator("FULLY_CONNECTED", inputs, [result], options("FullyConnected"))
        value = result
    graph.tensors[biases[1]].buffer = graph.tensors[biases[0]].buffer
    return pack(serialize(graph, [value], "circle"))


def arrays(blob):
    """By tensor index."""
    return {
        t.index: np.frombuffer(t.data.of(blob.data), t.dtype).reshape(t.shape) for t in blob.table
    }


def changed(base, child):
    old, new = arrays(base), arrays(child)
    return {index for index in old if old[index].tobytes() != new[index].tobytes()}


def nudged(blob, indices, by=0.01):
    values = arrays(blob)
    chosen = [t for t in blob.table if t.index in indices]
    return derive(blob, {t: (values[t.index] + np.array(by, t.dtype)).tobytes() for t in chosen})


def _table(start, count, entries):
    positions, data = [0] * count, b""
    for place, values in entries:
        positions[place] = start + 4 * count + len(data)
        data += values.tobytes()
    return struct.pack(f"<{count}I", *positions) + data


def micro_checkpoint(count, entries, step=3):
    table = _table(20, count, entries)
    header = struct.pack("<HBBIIII", 429, 1, 0, 0, 0, 20 + len(table), count)
    return header + table + struct.pack("<II", step, 0)


def onert_checkpoint(values):
    table = _table(20, len(values), enumerate(values))
    end = 20 + len(table)
    return struct.pack("<HBBIIII", 429, 1, 0, end, 0, end, len(values)) + table + bytes(8)


def wof(count, entries):
    return struct.pack("<HBBI", 429, 1, 0, count) + _table(8, count, entries)
