import numpy as np
import pytest

from blobtool.blob import PackOptions, load_blob, make_probe, pack, unpack, weightless_graph
from blobtool.delta import Profile, diff
from blobtool.errors import BlobtoolError
from blobtool.explain import compare
from blobtool.fit import Budget, Dataset, fit, load_dataset
from blobtool.fit.values import TensorValues
from blobtool.runtimes import Runner
from examples.model_builder import Graph, dense_model, dense_model_int8, random_layers, serialize
from tests.evaluation.models import tuned
from tests.explain.test_comparison import INT8, V1, V2, compiled, pair
from tests.fit.measures import (
    CHAIN_SHARE,
    TARGETS_WITHOUT_DATA,
    distance,
    levels_off,
)
from tests.released import build as released
from tests.support import ROOT, corpus, need_module

DIGITS = load_dataset(ROOT / "examples" / "digits-test.npz")


@pytest.fixture(scope="module")
def runner():
    need_module("ai_edge_litert")
    with Runner("litert") as runner:
        yield runner


def agreement(runner, one, other, data):
    return np.mean(runner.predict(one.data, data.inputs) == runner.predict(other.data, data.inputs))


def reals(blob, number):
    return TensorValues.read(blob.data, blob.table[number]).reals()


@pytest.mark.parametrize("name", TARGETS_WITHOUT_DATA)
@pytest.mark.long
def test_the_targets_are_met_without_data(runner, name):
    (old, new), (share, target) = pair(name), TARGETS_WITHOUT_DATA[name]
    fitted, budget = fit(old, new, Budget(share=share)), share * len(unpack(new))
    assert 0.9 * budget < fitted.patch_size == len(diff(old, fitted.blob)) <= budget
    assert fitted.guide == "noise" and fitted.quality is None
    data = load_dataset(corpus(f"eval/{name.split('-')[0]}.npz"))
    assert agreement(runner, new, fitted.blob, data) >= target
    assert distance(new, fitted.blob) < distance(new, old)
    assert pack(unpack(fitted.blob)) == fitted.blob


@pytest.mark.long
def test_the_distance_from_the_trained_weights_levels_off_along_a_chain(runner):
    shipped, *later = (load_blob(corpus(f"chains/kws-int8/v{n}.tflite")) for n in range(1, 6))
    data, distances = load_dataset(corpus("eval/kws.npz")), []
    for trained in later:
        shipped = fit(shipped, trained, Budget(share=CHAIN_SHARE), data=data).blob
        assert agreement(runner, trained, shipped, data) >= 0.975
        distances.append(distance(trained, shipped))
    assert levels_off(distances)
    assert distances[-1] - distances[-2] < (distances[1] - distances[0]) / 2


@pytest.mark.parametrize("name", ["kws-int8-full", "kws-int16x8-full"])
@pytest.mark.long
def test_quantization_stays_as_runtimes_and_applications_need_it(name):
    need_module("tflite_micro")
    old, new = pair(name)
    blob = fit(old, new, Budget(2500)).blob

    def grid(tensor, version=blob):
        found = version.model.tensor(*tensor.place).quantization
        return np.array(found.scales(version.data)), found.zero_points(version.data)

    for port in *new.model.inputs, *new.model.outputs:
        assert grid(port) == grid(port, new)
    for operator in blob.model.operators():
        x, *rest = (blob.model.tensor(0, index) for index in operator.inputs)
        if len(rest) == 2:
            assert grid(rest[1])[0] == pytest.approx(grid(x)[0] * grid(rest[0])[0], rel=1e-6)
            assert np.frombuffer(rest[0].data.of(blob.data), np.int8).min() >= -127
        elif operator.name != "SOFTMAX":
            assert grid(x) == grid(blob.model.tensor(0, operator.outputs[0]))
    with Runner("tflite-micro") as micro:
        data = Dataset([load_dataset(corpus("eval/kws.npz")).inputs[0][::8]])
        assert agreement(micro, new, blob, data) >= 0.94


def test_a_channel_that_outgrew_its_grid_gets_the_new_one():
    layers, x = random_layers(64, 32, 10), np.random.default_rng(0).normal(size=(50, 64))
    later = tuned(layers)
    later[1] = 2 * later[1][0], later[1][1]
    old, new = (pack(dense_model_int8(version, x)) for version in (layers, later))
    blob = fit(old, new, Budget(len(diff(old, new)) * 2 // 3)).blob
    assert np.abs(reals(blob, 2)).max() == pytest.approx(np.abs(reals(new, 2)).max(), rel=0.05)


def test_frozen_layers_keys_and_options_are_kept():
    options = PackOptions(align=64)
    old, new = pack(V1.data, options), pack(V2.data, options, keys={"threshold": 0.7})
    blob = fit(old, new, Budget(300)).blob
    assert [layer.status for layer in compare(old, blob).layers] == ["same", "same", "changed"]
    assert (blob.keys, blob.options) == (new.keys, options)
    assert blob == fit(old, new, Budget(300)).blob


def test_pruned_weights_stay_zero():
    layers = random_layers(64, 32, 10)
    mask = np.abs(layers[0][0]) > 0.1
    old, new = (
        pack(dense_model([(v[0][0] * mask, v[0][1]), v[1]])) for v in (layers, tuned(layers))
    )
    weights = reals(fit(old, new, Budget(share=0.1)).blob, 0)
    assert (weights != reals(old, 0)).any() and not weights[~mask].any()


def test_a_probe_is_made_again():
    need_module("ai_edge_litert")
    probe = make_probe(unpack(V2), [DIGITS.inputs[0][:1]])
    blob = fit(V1, pack(V2.data, probe=probe), Budget(900)).blob
    assert blob.probe.passes(blob.data)


def test_one_slot_and_weights_only():
    old, new = (pack(blob.data, PackOptions(weights_only=True)) for blob in (V1, V2))
    profile = Profile(window=1024)
    fitted = fit(old, new, Budget(300), profile=profile, graph=weightless_graph(V1.data))
    assert fitted.blob.options.weights_only and len(diff(old, fitted.blob, profile)) <= 300
    with pytest.raises(BlobtoolError, match="--graph"):
        fit(old, new, Budget(300))


@pytest.mark.parametrize(("name", "budget"), [("kws-int8-grow", 700), ("resnet-f16-full", 9000)])
def test_a_layer_that_grew_and_half_floats(runner, name, budget):
    old, new = pair(name)
    fitted, data = (
        fit(old, new, Budget(budget)),
        load_dataset(corpus(f"eval/{name.split('-')[0]}.npz")),
    )
    assert fitted.patch_size <= budget < fitted.lossless_size
    assert agreement(runner, new, fitted.blob, data) >= 0.96


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_a_graph_that_cannot_be_followed_goes_by_its_weights(dtype):
    def model(weights):
        graph, grid = Graph(), (0.04, 120) if dtype == "uint8" else None
        values = (weights / 0.04 + 120).round() if grid else weights
        inputs = [graph.input("x", (1, 64)), graph.constant("w", values.astype(dtype), grid)]
        graph.operator("Mine", inputs, [y := graph.tensor("y", (1, 48))])
        return pack(serialize(graph, [y]))

    start, change = np.random.default_rng(0).normal(size=(2, 48, 64))
    old, new = model(start), model(start + 0.2 * change)
    fitted = fit(old, new, Budget(900))
    assert (fitted.guide, fitted.obstacle) == ("weights", "the operator Mine")
    assert distance(new, fitted.blob) < 0.5 * distance(new, old)


def test_a_budget_that_allows_it_loses_nothing():
    fitted = fit(V1, V2, Budget(share=0.5))
    assert fitted.blob == V2 and fitted.to_json()["lossless"]


@pytest.mark.parametrize(
    ("old", "new", "budget", "words"),
    [
        (V1, V2, 40, "cannot be met"),
        (V1, V2, 84, "cannot be met"),
        (V1, pack(dense_model(random_layers(64, 64, 32, 10))), 1000, "unrelated"),
        (V1, pack(b"bytes", PackOptions(raw=True)), 1000, "raw"),
        (compiled(1), compiled(2), 1000, "Vela"),
    ],
)
def test_refusals(old, new, budget, words):
    with pytest.raises(BlobtoolError, match=words):
        fit(old, new, Budget(budget))


@pytest.mark.parametrize(("kind", "share"), [("f32", 0.15), ("int8", 0.36)])
@pytest.mark.long
def test_a_retrained_model_is_small_and_the_first_release_decodes_it(runner, tmp_path, kind, share):
    old, new = pair(f"resnet-{kind}-full")[0], pair(f"kws-{kind}-full")[1]
    fitted = fit(old, new, Budget(share=share), data=corpus("eval/kws.npz"))
    assert fitted.is_retrained and fitted.patch_size <= share * len(unpack(new))
    assert fitted.quality.held_out.fitted.agreement >= 0.97
    assert len(diff(None, fitted.blob)) < 1.2 * fitted.patch_size
    (tmp_path / "old").write_bytes(old.data)
    (tmp_path / "patch").write_bytes(diff(old, fitted.blob))
    released.run("blobtool", "apply", "old", "patch", "-o", "made", cwd=tmp_path)
    assert (tmp_path / "made").read_bytes() == fitted.blob.data


def test_coarser_scales_run_on_a_microcontroller():
    need_module("tflite_micro")
    fitted = fit(V1, INT8, "45%", data=DIGITS, runtime="tflite-micro")
    assert fitted.is_retrained and fitted.quality.held_out.fitted.agreement >= 0.97
    scales = [v.table[0].quantization.scales(v.data)[0] for v in (fitted.blob, INT8)]
    assert scales[0] > 2 * scales[1]


def test_a_budget_that_would_ruin_a_retrained_model_is_refused(runner):
    with pytest.raises(BlobtoolError, match="agreement would fall to"):
        fit(V1, INT8, "10%", data=DIGITS)
