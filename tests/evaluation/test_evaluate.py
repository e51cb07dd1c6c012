import json

import numpy as np
import pytest

from blobtool.blob import load_blob, pack
from blobtool.errors import BlobtoolError
from blobtool.evaluation import evaluate
from blobtool.evaluation.figures import class_figures
from blobtool.evaluation.gate import AllowedDrops, drop_limits, find_drops
from blobtool.evaluation.text import report_lines
from blobtool.runtimes import predict
from blobtool.runtimes.ports import fit_samples
from blobtool.runtimes.signature import signature_of
from examples.model_builder import activations
from tests.evaluation.models import X, centred, dense, rare_class, tuned
from tests.support import ROOT, assert_refused, corpus, need_module, run

V1, V2 = (str(ROOT / "examples" / f"digits-v{n}.tflite") for n in (1, 2))
DIGITS = str(ROOT / "examples" / "digits-test.npz")


@pytest.fixture(autouse=True)
def _runtime():
    need_module("ai_edge_litert")


def test_the_command_reports_and_gates():
    arguments = "--data", DIGITS, "--max-drop", "1%"
    better = run("blobtool", "eval", V2, "--against", V1, *arguments)
    assert better.returncode == 0
    rows = [line.split() for line in better.stdout.splitlines()]
    assert ["accuracy", "93.0%", "78.8%"] in rows
    assert ["7", "40", "92.5%", "92.5%", "100.0%", "53.3%"] in rows
    worse = run("blobtool", "eval", V1, "--against", V2, *arguments, "--json")
    assert_refused(worse, "accuracy from 93.0% to 78.8%")
    report = json.loads(worse.stdout)
    assert (report["ok"], report["metrics"]["accuracy"]) == (False, 0.7875)
    assert run("blobtool", "eval", V1, *arguments).returncode == 2


def test_figures_by_class_are_those_of_the_answers():
    data = np.load(DIGITS)
    answers, result = predict(V2, DIGITS), evaluate(V2, data)
    for number, each in enumerate(result.figures.classes):
        assert each.recall == np.mean(answers[data["y"] == number] == number)
        assert each.precision == np.mean(data["y"][answers == number] == number)


def test_classes_have_the_blobs_names():
    blob = pack(load_blob(V2).data, keys={"classes": ",".join("abcdefghij")})
    assert "".join(each.name for each in evaluate(blob, DIGITS).figures.classes) == "abcdefghij"


def test_a_single_score_has_a_threshold():
    model, data = load_blob(rare_class("new.tflite")), np.load(rare_class("all.npz"))
    assert predict(model, data["x"])[data["y"] == 1].sum() == 40
    assert evaluate(model, data).metrics["recall"] == 40 / 45
    strict = pack(model.data, keys={"threshold": 0.9})
    detected = predict(strict.data, data["x"]).sum()
    assert 0 < detected == predict(model, data["x"], threshold=0.9).sum() < 40
    assert evaluate(strict, data).metrics["recall"] == detected / 45


def test_the_gate_sees_a_rare_class_that_accuracy_hides():
    old, new, data = (rare_class(name) for name in ("old.tflite", "new.tflite", "rare.npz"))
    result = evaluate(old, data, against=new, max_drop="5%")
    assert [drop.figure for drop in result.drops][-1] == "recall of class yes" and not result.ok
    assert "accuracy" not in [drop.figure for drop in result.drops]
    with pytest.raises(BlobtoolError, match="cannot tell"):
        evaluate(old, (np.load(data)["x"] / 255, np.load(data)["y"]), against=new, max_drop=0)


@pytest.mark.parametrize(
    ("size", "lost", "by_class", "fails"),
    [(40, 3, None, False), (40, 4, None, True), (2, 1, None, True), (40, 1, 0.01, True)],
)
def test_a_class_may_lose_only_what_chance_explains(size, lost, by_class, fails):
    truth = (np.arange(1000) < size).astype(int)[:, None]
    after = truth * (np.arange(1000) >= lost)[:, None]
    old, new = (class_figures(answers, truth, "ab") for answers in (truth, after))
    assert bool(list(find_drops(old, new, AllowedDrops(0.01, by_class)))) == fails


def test_several_independent_scores():
    layers = centred(24, 16, 3)
    marks = activations(layers, X)[-1] > 0
    labels = marks.copy()
    labels[:60, 2] = True
    result = evaluate(dense(layers, "LOGISTIC"), (X, labels))
    recalls = {each.name: each.recall for each in result.figures.classes}
    assert recalls == dict.fromkeys(["0", "1", "not 0", "not 1", "not 2"], 1) | {
        "2": marks[:, 2].sum() / labels[:, 2].sum()
    }
    assert (predict(dense(layers), X, threshold=0) == marks).all()


def test_regression_reports_its_error():
    layers = centred(24, 16, 2)
    y = activations(layers, X)[-1] + [0.3, -0.4]
    metrics = evaluate(dense(layers), (X, y)).metrics
    assert metrics == pytest.approx({"mae": 0.35, "rmse": 0.125**0.5}, rel=1e-4)
    worse = dense(tuned(layers, 0.3))
    assert not evaluate(worse, (X, y), against=dense(layers), max_drop="10%").ok
    assert evaluate(dense(layers), (X, y), against=worse, max_drop=0).ok


def test_an_autoencoder_is_scored_by_its_reconstruction_error():
    keeps_half = np.eye(24) * (np.arange(24) < 12)
    model, errors = dense([(keeps_half, np.zeros(24))]), (X[:, 12:] ** 2).sum(1) / 24
    assert evaluate(model, X).metrics == pytest.approx({"reconstruction_error": errors.mean()})
    assert evaluate(model, (X, errors > 0.8)).metrics["auc"] == 1
    assert evaluate(model, (X, errors > 0.8), threshold=0.8).metrics["accuracy"] == 1


def test_an_old_model_with_fewer_classes():
    layers = centred(24, 16, 4)
    fewer = [layers[0], (layers[1][0][:3], layers[1][1][:3])]
    data = X, activations(layers, X)[-1].argmax(1)
    result = evaluate(dense(layers), data, against=dense(fewer), max_drop=0)
    assert result.ok and [each.recall for each in result.old.classes] == [1, 1, 1, 0]


def test_the_users_own_scorer():
    def top_two(outputs, labels):
        return (outputs.argsort(1)[:, -2:] == labels[:, None]).any(1).mean()

    result = evaluate(V1, DIGITS, against=V2, max_drop=0.01, scorer=top_two)
    assert 0.7875 < result.metrics["score"] < result.old.metrics["score"] and not result.ok


def test_what_has_no_answer_is_refused():
    layers = centred(24, 16, 1)
    with pytest.raises(BlobtoolError, match="Give a threshold"):
        predict(dense(layers), X)
    with pytest.raises(BlobtoolError, match="no labels"):
        evaluate(dense(layers), X)
    layers[1][1][0] = np.nan
    with pytest.raises(BlobtoolError, match="NaN"):
        evaluate(dense(layers), (X, X[:, 0]))


def test_drops_as_people_type_them():
    texts = "1%", " 1 % ", "0.01", "1,0%", ".01"
    assert {drop_limits(text, None, True).overall for text in texts} == {0.01}
    for text in "1", "0.5", "-1%", "101%", "nan", "":
        with pytest.raises(BlobtoolError, match="like 1%"):
            drop_limits(text, None, True)


def test_an_onnx_model():
    need_module("onnxruntime")
    model, data = corpus("formats/kws-onnx-qdq-full/new.onnx"), np.load(corpus("eval/kws.npz"))
    result = evaluate(model, (data["x"][:60], data["y"][:60]))
    assert (result.runtime, result.task.name) == ("onnx", "classes")
    assert (
        result.metrics["accuracy"]
        == np.mean(predict(model, data["x"][:60]) == data["y"][:60])
        > 0.7
    )


def test_streaming_versions_may_take_other_steps():
    old, new = (corpus(f"pairs/field-hey-jarvis-v1-v2/{side}.tflite") for side in ("old", "new"))
    noise = np.random.default_rng(0).uniform(0, 20, (4, 30, 40))
    result = evaluate(new, (noise, np.zeros(4)), against=old, max_drop=0)
    assert result.ok and result.metrics["accuracy"] == result.old.metrics["accuracy"] == 1


def test_odd_samples_are_described():
    x, y = (np.load(DIGITS)[name] for name in "xy")
    assert "x runs from 0 to 255." in "".join(report_lines(evaluate(V2, (x * 255, y))))
    with pytest.raises(BlobtoolError, match="only labels"):
        evaluate(V2, {"x": x, "labels": y})
    with pytest.raises(BlobtoolError, match="from 1 to 10"):
        evaluate(V2, (x, y + 1))


def test_the_gate_does_not_pass_on_samples_that_neither_model_can_read():
    x, y = (np.load(DIGITS)[name] for name in "xy")
    for seed in range(3):
        unrelated = np.random.default_rng(seed).permutation(y)
        with pytest.raises(BlobtoolError, match="better than guessing"):
            evaluate(V2, (x, unrelated), against=V1, max_drop="1%")
    assert evaluate(V2, (x[::10], y[::10]), against=V1, max_drop="10%").ok


def test_samples_with_their_axes_in_another_order_are_told_to_be_transposed():
    port = signature_of(corpus("pairs/resnet-f32-full/new.tflite").read_bytes()).inputs[0]
    with pytest.raises(BlobtoolError, match="transpose"):
        fit_samples([port], [np.zeros((2, 3, 32, 32))])


def test_a_model_for_an_npu_is_evaluated_before_vela():
    model = next(corpus().glob("**/kws-*u55*/new.tflite"))
    with pytest.raises(BlobtoolError, match="before Vela"):
        evaluate(model, corpus("eval/kws.npz"))
