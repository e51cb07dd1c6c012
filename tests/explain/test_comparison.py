import json
import random

import numpy as np
import pytest

from blobtool.blob import PackOptions, derive, load_blob, pack, unpack
from blobtool.delta import Profile, diff
from blobtool.explain import Link, compare
from blobtool.explain.link import duration
from blobtool.model import with_metadata
from examples.model_builder import Graph, dense_model, dense_model_int8, random_layers, serialize
from tests.model.tables import training_settings
from tests.support import ROOT, corpus

V1, V2, INT8 = (
    load_blob(ROOT / "examples" / f"digits-{v}.tflite") for v in ("v1", "v2", "int8-v1")
)


def pair(name):
    return [load_blob(corpus(f"pairs/{name}/{side}.tflite")) for side in ("old", "new")]


def declaring(blob, operator):
    return pack(with_metadata(unpack(blob), "CIRCLE_TRAINING", training_settings(operator)))


@pytest.mark.parametrize(
    ("name", "statuses", "advice"),
    [
        ("kws-int8-head", {"same", "changed"}, None),
        ("kws-int8-full", {"same", "changed"}, "fit"),
        ("kws-int8-recal", {"same", "requantized"}, None),
        ("kws-int8-grow", {"same", "reshaped"}, None),
        ("field-kws-int8", {"same", "retrained"}, "retrained"),
        ("resnet-f16-full", {"same", "changed"}, "fit"),
    ],
)
def test_real_pairs_are_told_apart_and_their_bytes_add_up(name, statuses, advice):
    old, new = pair(name)
    comparison = compare(old, new)
    report = json.loads(json.dumps(comparison.to_json(), allow_nan=False))
    assert comparison.patch == diff(old, new)
    assert {layer["status"] for layer in report["layers"]} == statuses
    assert report["advice_code"] == advice
    costs = [layer["patch_bytes"] for layer in report["layers"]]
    assert sum(costs) + report["graph_bytes"] + report["header_bytes"] == len(comparison.patch)
    assert min(*costs, report["graph_bytes"]) >= 0
    assert "DEQUANTIZE" not in {layer["operator"] for layer in report["layers"]}


def test_the_amount_of_change():
    tensor = V1.table[2]
    weights = np.frombuffer(tensor.data.of(V1.data), "<f4")
    moved = np.where(np.arange(weights.size) % 4, weights, weights * np.float32(1.25))
    first, second, third = compare(V1, derive(V1, {tensor: moved.tobytes()})).layers
    assert (first.status, first.cost, third.status, third.cost) == ("same", 0, "same", 0)
    assert second.to_json()["changed_share"] == pytest.approx((moved != weights).mean())
    wanted = np.linalg.norm(moved - weights) / np.linalg.norm(weights)
    assert second.distance.relative == pytest.approx(wanted, rel=1e-5)


def test_a_change_of_the_bias_alone_shows():
    layer = compare(V1, derive(V1, {V1.table[5]: np.ones(10, "<f4").tobytes()})).layers[2]
    assert (layer.status, layer.distance.count) == ("changed", 10)


@pytest.mark.parametrize("side", [0, 1])
def test_a_change_to_a_frozen_tensor_is_flagged(side):
    def flagged(trainable):
        versions = [V1, V2]
        versions[side] = declaring(versions[side], trainable)
        return compare(*versions).frozen_changed

    assert flagged(2) == []
    assert flagged(1) == ["dense3/weights", "dense3/bias"]


def test_keys_and_files():
    old = pack(V1.data, keys={"threshold": 0.5, "gone": 1}, attachments={"labels.txt": b"a"})
    new = pack(V1.data, keys={"threshold": 0.7}, attachments={"labels.txt": b"b"})
    keys = compare(old, new).to_json()["keys"]
    assert [(key["name"], key["change"]) for key in keys] == [
        ("gone", "removed"),
        ("labels.txt", "changed"),
        ("threshold", "changed"),
    ]
    assert (keys[2]["old"], keys[2]["new"]) == (0.5, 0.7)


def test_layers_that_come_and_go():
    layers = random_layers(32, 24, 16, 8)
    short, long = pack(dense_model(layers[:2])), pack(dense_model(layers))
    assert [layer.status for layer in compare(short, long).layers] == ["same", "same", "added"]
    assert compare(long, short).to_json()["removed"] == ["dense3/weights", "dense3/bias"]


def test_quantizing_is_a_conversion_and_not_a_retraining():
    layers = random_layers(64, 48, 10)
    floats, integers = dense_model(layers), dense_model_int8(layers, np.ones((2, 64)))
    comparison = compare(pack(floats), pack(integers))
    assert comparison.advice.code == "converted"
    assert all(layer.distance.relative < 0.02 for layer in comparison.layers)


def test_weights_only_blobs_have_layers_too():
    old, new = (pack(blob.data, PackOptions(weights_only=True)) for blob in (V1, V2))
    found = [(layer.label, layer.status) for layer in compare(old, new).layers]
    assert found == [("#0", "same"), ("#1", "same"), ("#2", "changed")]


def test_values_that_are_not_finite_give_plain_json():
    odd = np.resize(np.float32([np.nan, np.inf, 3e38]), 320).tobytes()
    report = compare(V1, derive(V1, {V1.table[4]: odd})).to_json()
    assert json.loads(json.dumps(report, allow_nan=False))["layers"][2]["status"] != "same"


def compiled(seed):
    graph = Graph()
    stream = graph.constant("flash", np.random.default_rng(seed).integers(0, 256, 4096, np.uint8))
    x, y = graph.input("x", (1, 4), "int8"), graph.tensor("y", (1, 4), "int8")
    graph.operator("ethos-u", [stream, x], [y])
    return pack(serialize(graph, [y]))


def test_advice():
    def raw(data):
        return pack(data, PackOptions(raw=True))

    noise = [raw(random.Random(seed).randbytes(20_000)) for seed in (1, 2)]
    assert compare(V1, V1).advice.code == "identical"
    assert compare(*noise).advice.code == "compressed"
    assert compare(raw(unpack(V1)), raw(unpack(INT8))).advice.code == "raw"
    assert compare(raw(b"other"), V1).advice.code == "options"
    assert compare(compiled(1), compiled(2)).advice.code == "vela"
    shifted = pack(with_metadata(unpack(V1), "notes", bytes(20_000)))
    assert compare(V1, shifted, Profile(window=1024)).advice.code == "window"


@pytest.mark.parametrize(
    ("text", "rate"),
    [
        ("115200", 11520),
        (" 115,200 Baud", 11520),
        ("9.6k", 960),
        ("250kbit/s", 31250),
        ("1 Mbps", 125_000),
        ("2kB/s", 2000),
        ("2kb/s", 250),
        ("300 bytes/s", 300),
    ],
)
def test_link_speeds(text, rate):
    assert Link.parse(text).bytes_per_second == pytest.approx(rate)


@pytest.mark.parametrize("text", ["", "0", "-5", "fast", "115.200", "9,6k", "2kB", "1e9", "nan"])
def test_what_is_no_link_speed(text):
    with pytest.raises(ValueError, match="not a link speed"):
        Link.parse(text)


def test_durations():
    found = [duration(seconds) for seconds in (0.0224, 4.3, 600, 36_000)]
    assert found == ["22.4 ms", "4.3 s", "10.0 min", "10.0 h"]
