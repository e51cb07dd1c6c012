import json
from dataclasses import replace

import pytest

from blobtool.blob import load_blob, pack, unpack
from blobtool.delta import diff
from blobtool.errors import BlobtoolError
from blobtool.training import layers
from blobtool.training.estimate import Estimator
from blobtool.training.exporting import micro_config, parse_ranks, rank_warnings
from blobtool.training.parameters import read_parameters
from blobtool.training.settings import TrainingSettings, settings_of, with_settings
from tests.support import corpus, corpus_names
from tests.training.training_support import changed, dense, digits, shared_biases

PARAMETERS = {
    "optimizer": {"type": "Adam", "args": {"learningRate": 0.01, "beta1": 0.8}},
    "loss": {"type": "mean squared error", "args": {"reduction": "sum over batch size"}},
    "batchSize": 4,
    "fineTuning": 2,
}
TEXT = json.dumps(PARAMETERS, indent=2)
WANTED = TrainingSettings((8, 9), learning_rate=0.01, beta1=0.8, loss="mse", batch_size=4)


def read(text):
    return read_parameters(text.encode() if isinstance(text, str) else text, TrainingSettings(), 10)


def test_reads_what_ones_own_tools_wrote():
    sample = settings_of(load_blob(corpus("one/plus_sample_tparam.circle")).model)
    assert sample == TrainingSettings(
        None, "sgd", loss="sparse-cce", from_logits=True, batch_size=64, epochs=2
    )
    made = settings_of(load_blob(corpus("one/gen_plus_boston_last1.circle")).model)
    assert made == TrainingSettings((1,), learning_rate=0.01, loss="mse", batch_size=4, epochs=0)


@pytest.mark.parametrize(
    "settings",
    [WANTED, TrainingSettings(), TrainingSettings((), "sgd", from_logits=True, reduction="sum")],
)
def test_settings_survive_their_bytes(settings):
    assert TrainingSettings.from_bytes(settings.to_bytes()) == settings


def test_newer_settings_are_refused_by_name(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("blobtool.training.settings._VERSION", 2)
        data = WANTED.to_bytes()
    with pytest.raises(BlobtoolError, match="version 2"):
        TrainingSettings.from_bytes(data)


@pytest.mark.parametrize("name", corpus_names("singles/*.tflite", "one/plus_*", "one/gen_ext*"))
def test_a_circle_plus_keeps_the_graph_and_the_weights(name):
    base = load_blob(corpus(name))
    settings = TrainingSettings.for_model(base.model)
    if "blockwise" in name:
        with pytest.raises(BlobtoolError, match="quantization that circle stores in another way"):
            with_settings(unpack(base), settings)
        return
    plus = pack(with_settings(unpack(base), settings))
    assert (plus.format, plus.graph_hash) == ("circle", base.graph_hash)
    assert [t.data.of(plus.data) for t in plus.table] == [t.data.of(base.data) for t in base.table]
    assert settings_of(plus.model) == settings


def test_trainable_tensors_get_their_own_bytes():
    base = shared_biases()
    plus = pack(with_settings(unpack(base), TrainingSettings((1,))))
    assert len({tensor.data for tensor in plus.table}) == 4 and not changed(base, plus)
    assert plus.trainable == {(0, 4), (0, 5)}


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        b"\xef\xbb\xbf" + TEXT.encode(),
        TEXT.replace("learningRate", "learning_rate").replace("batchSize", "BATCH_SIZE"),
        TEXT.replace("4,", '"4", // as on the device').replace(": 2", ": 2.0, /* } */"),
    ],
    ids=["plain", "utf-16", "bom", "other case", "comments"],
)
def test_parameters_as_people_save_them(text):
    assert read(text) == (WANTED, [])


@pytest.mark.parametrize(("count", "operators"), [(0, range(10)), (-1, ()), (10, range(10))])
def test_fine_tuning_counts_as_in_circle_plus_gen(count, operators):
    assert read(json.dumps({"fineTuning": count}))[0].trainable_ops == tuple(operators)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("fineTuning", "fineFuning", 'fineFuning". Did you mean "fineTuning"'),
        ("learningRate", "lerningRate", 'optimizer.args.lerningRate". Did you mean'),
        ("optimizer", "optimiser", 'mean "optimizer"'),
        ("beta1", "momentum", "keys there are learningRate"),
        (": 2", ": 11", "has 10 operators"),
        (": 4", ": 4.5", "whole number"),
        (": 4", ": true", "Write a number"),
        (": 4", ': 4, "batch_size": 8', "twice"),
        ("0.01", '"0,01"', "Write a number"),
        ("Adam", "rmsprop", "sgd or adam"),
        ('"loss"', "loss", "line 9"),
        (TEXT, "[" * 100_000, "too deeply"),
        (TEXT, "[]", "must be an object"),
    ],
    ids=lambda text: text[:12],
)
def test_parameter_refusals(old, new, words):
    with pytest.raises(BlobtoolError, match=words):
        read(TEXT.replace(old, new))


def test_the_misspelling_in_ones_examples_is_pointed_out_and_harmless():
    settings, (warning,) = read(TEXT.replace('"fineTuning": 2', '"fineFuning": 0'))
    assert settings == replace(WANTED, trainable_ops=tuple(range(10))) and "fineFuning" in warning


def test_both_places_of_the_reduction_are_read():
    inner = {"args": {"reduction": "sum"}}
    for loss, wanted in (inner, "sum"), (inner | {"reduction": "sumoverbatchsize"}, "mean"):
        settings, (warning,) = read(json.dumps({"loss": loss}))
        assert settings.reduction == wanted and "circle_plus_gen" in warning


@pytest.mark.parametrize(
    ("chosen", "words"),
    [
        ((0, 2), "also trains 1,"),
        ((2, 0), "leaves 0 frozen"),
        ((), "past its end"),
        (None, "no list"),
    ],
)
def test_warns_where_the_runtimes_read_a_list_differently(chosen, words):
    (warning,) = layers.reading_warnings(digits().model, chosen)
    assert words in warning


def test_no_warning_where_they_train_the_same_weights():
    for chosen in (2,), (2, 3), (1, 2), (0, 1, 2, 3):
        for warnings in layers.reading_warnings, layers.backward_warnings, layers.choice_warnings:
            assert warnings(digits().model, chosen) == []


def test_warns_of_operators_that_onert_micro_cannot_pass():
    model = load_blob(corpus("pairs/kws-f32-head/old.tflite")).model
    (warning,) = layers.backward_warnings(model, [8, 11])
    assert "AVERAGE_POOL_2D" in warning and "last3" in warning


def test_the_micro_config_has_indices_then_ranks():
    model, chosen = digits().model, [0, 1, 2, 3]
    ranks = parse_ranks(["Bias only", "1=upper", " 2 : LOWER"], model, chosen)
    assert (
        micro_config(chosen, ranks).hex(" ", -4) == "1d000100 04000000 00000100 02000300 01020300"
    )
    assert len(rank_warnings(model, ranks, "sgd")) == 2
    for text, words in ("0=bias", "does not train"), ("3=bias", "no weights"), ("half", "no rank"):
        with pytest.raises(BlobtoolError, match=words):
            parse_ranks([text], model, [2, 3])


def test_memory_is_counted_from_the_shapes():
    estimator = Estimator(digits().model)
    assert list(estimator.usual_choices()) == ["last2", "last3", "all"]
    last, bias = (estimator.estimate("", [2, 3], ranks) for ranks in ({}, {2: "bias"}))
    assert (last.parameters, bias.parameters, last.checkpoint_bytes) == (330, 10, 1392)
    assert (last.sgd_memory, last.adam_memory) == (3 * 1320 + 512, 5 * 1320 + 512)
    assert len(Estimator(dense(*[2] * 300).model).usual_choices()) <= 41


@pytest.mark.parametrize(("pair", "choice"), [("kws-f32-head", "last2"), ("kws-f32-full", "all")])
def test_a_patch_estimate_is_near_the_real_patch(pair, choice):
    old, new = (load_blob(corpus(f"pairs/{pair}/{side}.tflite")) for side in ("old", "new"))
    estimator = Estimator(old.model)
    estimate = estimator.estimate(choice, estimator.usual_choices()[choice])
    assert estimate.patch_bytes == pytest.approx(len(diff(old, new)), rel=0.25)
