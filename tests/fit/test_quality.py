"""What `fit` promises about agreement, and the samples that it turns down."""

import numpy as np
import pytest

from blobtool.errors import BlobtoolError
from blobtool.fit import Budget, fit, fitting, load_dataset
from blobtool.fit.text import report_lines
from blobtool.runtimes import Runner
from tests.evaluation.models import X, centred, dense, rare_class, tuned
from tests.support import ROOT, need_module

V1, V2 = (str(ROOT / "examples" / f"digits-v{n}.tflite") for n in (1, 2))
DIGITS = load_dataset(str(ROOT / "examples" / "digits-test.npz"))


@pytest.fixture(scope="module", autouse=True)
def runner():
    need_module("ai_edge_litert")
    with Runner("litert") as runner:
        yield runner


def wake_word(data, *budget, **settings):
    return fit(rare_class("old.tflite"), rare_class("new.tflite"), *budget, data=data, **settings)


def outputs(runner, blob):
    return runner.run(blob.data, X)[0][:, 0]


def test_a_wake_word_keeps_its_detections(runner):
    x = np.load(rare_class("all.npz"))["x"]
    wanted = runner.predict(rare_class("new.tflite"), x)
    fitted = wake_word(rare_class("all.npz"), min_agreement="98%")
    assert wanted.sum() == 40 and (runner.predict(fitted.blob, x) == wanted).all()
    assert fitted.patch_size < fitted.lossless_size / 5


def test_the_fewest_samples_of_a_class_still_protect_the_others(runner):
    x = np.load(rare_class("all.npz"))["x"]
    is_word = runner.predict(rare_class("new.tflite"), x) == 1
    some = np.random.default_rng(4).permutation(x[is_word])[:15]
    fitted = wake_word(np.concatenate([x[~is_word], some]), min_agreement="98%")
    assert 38 <= runner.predict(fitted.blob, x).sum() <= 41


def test_samples_that_cannot_tell_are_refused():
    x, y = (np.load(rare_class("all.npz"))[name] for name in "xy")
    with pytest.raises(BlobtoolError, match="'yes' for only 6 of the 362"):
        wake_word(rare_class("rare.npz"), min_agreement="98%")
    with pytest.raises(BlobtoolError, match="old version reaches"):
        wake_word(rare_class("rare.npz"), min_agreement="98%", by_class=False)
    for settings in {"min_agreement": "98%"}, {"budget": "5%"}:
        with pytest.raises(BlobtoolError, match="all 400 samples the same answer"):
            wake_word((x / 255, y), **settings)
    with pytest.raises(BlobtoolError, match="no better than chance"):
        wake_word((x, np.roll(y, 7) * (1 - y)), "5%")
    with pytest.raises(BlobtoolError, match="fewer than 20"):
        fit(V1, V2, data=DIGITS.inputs[0][:12], min_agreement=0.9)


def test_a_budget_reports_the_class_that_it_costs():
    fitted = wake_word(rare_class("rare.npz"), 300)
    assert fitted.quality.overall.fitted.agreement > 0.98
    assert fitted.quality.overall.fitted.worst.agreement < 0.9
    assert "too few samples to judge: yes." in "\n".join(report_lines(fitted))


def test_quality_is_what_the_runtime_gives_and_held_out_samples_do_not_steer(runner, monkeypatch):
    steering, real = [], fitting.Candidates
    monkeypatch.setattr(fitting, "Candidates", lambda *a: steering.append(a[3]) or real(*a))
    fitted = fit(V1, V2, Budget(200), data=DIGITS)
    seen = {x.tobytes() for x in steering[0].inputs[0]}
    held_out = np.array([x.tobytes() not in seen for x in DIGITS.inputs[0]])
    assert held_out.sum() == fitted.quality.held_out.samples == 200
    answers = [runner.predict(model, DIGITS) for model in (V1, V2, fitted.blob)]
    for scores, rows in (fitted.quality.overall, slice(None)), (fitted.quality.held_out, held_out):
        for score, found in zip(scores.versions.values(), answers, strict=True):
            assert score.agreement == np.mean((found == answers[1])[rows])
            assert score.accuracy == np.mean((found == DIGITS.labels)[rows])


def test_the_least_agreement_holds_for_each_class(runner):
    found = {share: fit(V1, V2, data=DIGITS, min_agreement=share) for share in (0.8, 0.99)}
    wanted = runner.predict(V2, DIGITS)
    for share, fitted in found.items():
        answers = runner.predict(fitted.blob, DIGITS)
        assert all(np.mean(answers[wanted == digit] == digit) >= share for digit in range(10))
    assert found[0.8].patch_size < found[0.99].patch_size < 600
    with pytest.raises(BlobtoolError, match="0% agreement takes"):
        fit(V1, V2, Budget(150), data=DIGITS, min_agreement=0.99)


def test_each_of_several_labels_agrees(runner):
    layers = centred(24, 64, 3)
    old, new = (
        dense(tuned(layers, 0.3), "LOGISTIC"),
        dense(layers, "LOGISTIC", keys={"threshold": 0.8}),
    )
    fitted = fit(old, new, data=X, min_agreement="95%")
    wanted, found = (outputs(runner, blob) > 0.8 for blob in (new, fitted.blob))
    assert fitted.guide and ((wanted & found).sum(0) / wanted.sum(0)).min() >= 0.95


def test_regression_stays_within_its_tolerance(runner):
    layers = centred(24, 64, 1)
    old, new = dense(tuned(layers, 0.3)), dense(layers)
    results = {t: fit(old, new, data=X, min_agreement=0.98, tolerance=t) for t in (0.1, 0.02)}
    for tolerance, fitted in results.items():
        errors = np.abs(outputs(runner, fitted.blob) - outputs(runner, new))
        assert np.mean(errors <= tolerance * 3) >= 0.98
    assert results[0.1].patch_size < results[0.02].patch_size < results[0.02].lossless_size / 2


def test_anomalies_stay_anomalies(runner):
    layers = centred(24, 32, 24)
    old, new = dense(tuned(layers, 0.3)), dense(layers)

    def errors(blob):
        return np.square(outputs(runner, blob) - X).mean(1)

    threshold = float(np.quantile(errors(new), 0.9)) + 1e-4
    fitted = fit(old, new, data=X, min_agreement="95%", threshold=threshold)
    assert fitted.guide and fitted.quality.task.is_autoencoder
    assert np.mean(errors(fitted.blob)[errors(new) > threshold] > threshold) >= 0.95


def test_the_users_own_scorer(runner):
    def nearness(found, wanted):
        assert found.shape == wanted.shape == (len(found), 5)
        return 1 - np.abs(found - wanted).max()

    layers = centred(24, 64, 5)
    old, new = dense(tuned(layers, 0.3)), dense(layers)
    fitted = fit(old, new, data=X, min_agreement=0.9, scorer=nearness)
    score = nearness(outputs(runner, fitted.blob), outputs(runner, new))
    assert fitted.guide and fitted.quality.overall.fitted.agreement == score >= 0.9


def test_the_api_takes_what_people_type():
    expected = fit(V1, V2, Budget(share=0.01)).blob
    assert fit(V1, V2, "1%").blob == fit(V1, V2, 0.01).blob == expected
    for settings in {"budget": "lots"}, {"budget": 0}, {"min_agreement": "most", "data": DIGITS}:
        with pytest.raises(BlobtoolError, match="Write it like"):
            fit(V1, V2, **settings)
