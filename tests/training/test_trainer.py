"""These run the real onert."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from blobtool.blob import load_blob, pack, unpack
from blobtool.errors import BlobtoolError
from blobtool.training import import_checkpoint
from blobtool.training.data import examples_for
from blobtool.training.layers import session_warnings
from blobtool.training.settings import TrainingSettings
from blobtool.training.trainer import TrainingCallbacks, TrainingPlan, train
from examples.model_builder import Graph, options, serialize
from tests.support import corpus, need_module
from tests.training.training_support import arrays, changed, dense, shared_biases

BASE = dense(5, 6, 6, 3)
RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(8, 5)).astype("f"), RANDOM.integers(0, 3, 8)
LAYERS = (1, 2), (4, 5), (7, 8)


@pytest.fixture(autouse=True)
def _onert():
    need_module("onert")


def plan(base=BASE, x=X, y=Y, **settings):
    settings = {"trainable_ops": (0, 1, 2), "epochs": 1, "batch_size": 8} | settings
    return TrainingPlan(TrainingSettings(**settings), examples_for(base.model, x, y))


def gradients_of_one_sample(weights, x, label, loss):
    values = [x.astype(float)]
    for w, b in LAYERS:
        result = weights[w] @ values[-1] + weights[b]
        values.append(result if w == 7 else result.clip(0))
    p, wanted = np.exp(values[-1]) / np.exp(values[-1]).sum(), np.eye(3)[label]
    error = p - wanted
    if loss == "mse":
        error = (np.diag(p) - np.outer(p, p)) @ (2 * error / 3)
    found = {}
    for (w, b), source in zip(LAYERS[::-1], values[-2::-1], strict=True):
        found[w], found[b] = np.outer(error, source), error
        error = (weights[w].T @ error) * (source > 0)
    return found, p


@pytest.mark.parametrize(
    ("optimizer", "loss", "reduction", "operators"),
    [
        ("sgd", "cce", "sum", (0, 1, 2)),
        ("sgd", "sparse-cce", "mean", (0, 2)),
        ("sgd", "mse", "sum", (0, 1, 2, 3)),
        ("adam", "cce", "mean", (1, 2)),
    ],
)
def test_one_step_is_the_update_from_the_summed_per_sample_gradients(
    optimizer, loss, reduction, operators
):
    settings = {"optimizer": optimizer, "loss": loss, "reduction": reduction, "learning_rate": 0.05}
    outcome, old = train(BASE, plan(trainable_ops=operators, **settings)), arrays(BASE)
    each = [gradients_of_one_sample(old, x, y, loss) for x, y in zip(X, Y, strict=True)]
    trained = {index for operator in operators for index in (*LAYERS, ())[operator]}
    assert changed(BASE, outcome.blob) == trained
    for index in trained:
        step = sum(found[index] for found, _ in each) / (len(X) if reduction == "mean" else 1)
        if optimizer == "adam":
            step = 0.1 * step / (np.sqrt(0.001 * step**2) + 1e-7) * np.sqrt(0.001) / 0.1
        np.testing.assert_allclose(arrays(outcome.blob)[index], old[index] - 0.05 * step, atol=2e-6)
    answers = np.array([p for _, p in each])
    losses = (answers - np.eye(3)[Y]) ** 2 if loss == "mse" else -np.log(answers[range(8), Y])
    assert outcome.before.loss == pytest.approx(losses.mean(), rel=1e-5)
    assert outcome.before.accuracy == (answers.argmax(1) == Y).mean()


STOCK_ONERT = """
import numpy as np
from onert.native.libnnfw_api_pybind import exception, experimental
s = experimental.nnfw_session("plus.circle", "train")
try:
    info = s.train_get_traininfo()
    print(info.batch_size, info.learning_rate, info.opt.name, info.num_of_trainable_ops)
except exception.OnertInvalidStateError:
    print("no traininfo")
s.train_prepare()
x, y, out = np.ones((2, 5), "f"), np.eye(3, dtype="f")[:2], np.zeros((2, 3), "f")
s.train_set_input(0, x), s.train_set_expected(0, y), s.train_set_output(0, out)
s.train(True)
s.train_export_circle("out.circle")
s.train_export_checkpoint("out.ckpt")
"""


@pytest.mark.parametrize(
    ("operators", "tensors", "info"),
    [
        ([2, 3], {7, 8}, "2 0.25 ADAM 2"),
        ([0, 2], {1, 2, 7, 8}, "no traininfo"),
        ([1], {4, 5}, "no traininfo"),
        ([], set(), "2 0.25 ADAM 0"),
    ],
)
def test_stock_onert_loads_our_circle_plus_and_changes_only_the_listed_operators(
    tmp_path, operators, tensors, info
):
    plus = dense(5, 6, 7, 3, train=operators, batch_size=2, learning_rate=0.25)
    (tmp_path / "plus.circle").write_bytes(unpack(plus))
    printed = subprocess.check_output([sys.executable, "-c", STOCK_ONERT], cwd=tmp_path, text=True)
    assert printed.strip() == info
    assert bool(session_warnings(plus.model, operators)) == (info == "no traininfo")
    saved = load_blob(tmp_path / "out.circle")
    assert changed(plus, saved) == tensors
    assert not changed(import_checkpoint(plus, (tmp_path / "out.ckpt").read_bytes()), saved)


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_resuming_ends_with_the_bytes_of_never_stopping(optimizer):
    saved, steps = [], []
    whole = plan(optimizer=optimizer, epochs=4, batch_size=3)
    outcome = train(
        BASE, whole, TrainingCallbacks(lambda *step: steps.append(step[:2]), saved.append)
    )
    assert steps == [(3, 12), (6, 12), (9, 12), (12, 12)]
    resumed = train(BASE, replace(whole, resume=saved[1]))
    assert resumed.blob == outcome.blob == import_checkpoint(BASE, saved[-1])
    assert (resumed.state.steps, resumed.losses) == (12, outcome.losses[2:])
    with pytest.raises(BlobtoolError, match="4 of 4 epochs are done"):
        train(BASE, replace(whole, resume=saved[-1]))


@pytest.mark.parametrize("runtime", ["om", "onert"])
def test_resumes_from_either_runtimes_checkpoint(runtime):
    base = load_blob(corpus("one/om_boston_housing.circle"))
    data = corpus(f"one/gen_{runtime}_boston_adam.ckpt").read_bytes()
    tiny = plan(base, np.ones((8, 13)), np.ones(8), trainable_ops=(1,), loss="mse")
    outcome = train(base, replace(tiny, resume=data))
    assert changed(import_checkpoint(base, data), outcome.blob) == {2}
    assert outcome.state.steps == 4 and outcome.after.accuracy is None


def test_a_real_tflite_keeps_every_byte_but_the_trained_weights():
    path = corpus("pairs/kws-f32-head/old.tflite")
    base, data = load_blob(path), np.load(corpus("eval/kws.npz"))
    outcome = train(base, plan(base, data["x"][:16], data["y"][:16], trainable_ops=(8, 11)))
    assert len(changed(base, outcome.blob)) == 4
    restored = import_checkpoint(outcome.blob, path.read_bytes())
    assert unpack(restored) == path.read_bytes()


def test_shared_bytes_are_parted_and_tied_weights_refused():
    base, x = shared_biases(), X[:, :4]
    outcome = train(base, plan(base, x, Y, trainable_ops=(1,)))
    assert changed(base, outcome.blob) == {4, 5}
    assert outcome.after.loss < outcome.before.loss
    tied = shared_biases(tied=True)
    with pytest.raises(BlobtoolError, match="two operators"):
        train(tied, plan(tied, x, Y, trainable_ops=(0, 1)))


def test_divergence_is_refused():
    base, x = shared_biases(), X[:, :4] * 1e4
    wild = {"optimizer": "sgd", "loss": "mse", "learning_rate": 10, "epochs": 9}
    with pytest.raises(BlobtoolError, match=r"NaN or infinity.*rate"):
        train(base, plan(base, x, x, trainable_ops=(0, 1), **wild))


def test_what_onert_cannot_train_is_named():
    graph = Graph()
    x, middle, y = graph.input("x", (1, 5)), graph.tensor("m", (1, 3)), graph.tensor("y", (1, 3))
    inputs = [x, graph.constant("w", np.ones((3, 5), "f")), -1]
    graph.operator("FULLY_CONNECTED", inputs, [middle], options("FullyConnected"))
    graph.operator("SIN", [middle], [y])
    base = pack(serialize(graph, [y], "circle"))
    with pytest.raises(BlobtoolError, match=r"onert cannot train the model: .*Sin "):
        train(base, plan(base, trainable_ops=(0,)))


def test_refusals_before_onert_starts():
    cases = {
        "no operator is chosen": (BASE, plan(trainable_ops=())),
        r"\(SOFTMAX\) have no weights": (BASE, plan(trainable_ops=(3,))),
        "needs classes": (BASE, plan(y=X[:, :3])),
    }
    for words, arguments in cases.items():
        with pytest.raises(BlobtoolError, match=words):
            train(*arguments)


def test_targets_may_be_class_numbers_in_any_type_or_one_hot_rows():
    for y in Y[:, None], Y.astype(float), Y.astype(np.uint8), np.eye(3, dtype=bool)[Y]:
        assert (examples_for(BASE.model, X.astype(float), y).targets == np.eye(3)[Y]).all()
    wrong = {"0 to 2": Y + 1, "a target for each": Y[1:], "text": Y.astype(str), "shape": X}
    for words, y in wrong.items():
        with pytest.raises(BlobtoolError, match=words):
            examples_for(BASE.model, X, y)
