import numpy as np
import pytest

from blobtool.blob import load_blob
from blobtool.datasets import load_dataset
from blobtool.errors import BlobtoolError
from blobtool.evaluation.samples import Samples
from blobtool.evaluation.tasks import Task
from tests.support import ROOT, corpus

DATA = ROOT / "examples" / "digits-test.npz"
INT8 = load_blob(ROOT / "examples" / "digits-int8-v2.tflite").data
X, Y = np.zeros((30, 64), np.float32), np.arange(30) % 10


def classes(samples):
    return Task("classes", 10).true_answers(samples.labels, np.zeros((len(samples), 1, 10)))


def test_data_as_people_save_it(tmp_path):
    np.savez_compressed(tmp_path / "d.npz", X=np.full((30, 8, 8), 127, np.int8), Y=np.eye(10)[Y])
    samples = Samples.of(str(tmp_path / "d.npz"), INT8)
    assert samples.inputs[0] == pytest.approx(np.ones((30, 1, 1, 64)))
    assert (classes(samples).ravel() == Y).all()


@pytest.mark.parametrize("data", [X, [X], X.tolist(), (X, Y), [X, Y.tolist()], {"x": X, "y": Y}])
def test_data_as_a_notebook_has_it(data):
    samples = Samples.of(data, INT8)
    assert samples.inputs[0].shape == (30, 1, 1, 64)
    assert samples.labels is None or (samples.labels == Y).all()


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"images": X}, "no array called x, only images"),
        ({"x": X[:, :5]}, "shape"),
        ({"x": X[:0]}, "no samples"),
        ({"x": X * np.nan}, "NaN"),
        ({"x": np.array([{}])}, "not an .npz of numbers"),
        ({"x": X, "y": np.zeros(3)}, "one label for each"),
        ({"x": X, "y": np.full(30, 10)}, "from 0 to 9"),
        ({"x": X, "y": np.full(30, "cat")}, "class numbers"),
    ],
)
def test_bad_data(tmp_path, arrays, words):
    np.savez(tmp_path / "d.npz", **arrays)
    with pytest.raises(BlobtoolError, match=words):
        classes(Samples.of(tmp_path / "d.npz", INT8))


@pytest.mark.parametrize("data", [None, 5, [], [[1, 2], [3], [4]], {}, "absent.npz"])
def test_what_is_no_data(data):
    with pytest.raises(BlobtoolError):
        Samples.of(data, INT8)


@pytest.mark.parametrize("size", [0, 10, 3000])
def test_a_cut_off_file(tmp_path, size):
    (tmp_path / "d.npz").write_bytes(DATA.read_bytes()[:size])
    with pytest.raises(BlobtoolError):
        load_dataset(tmp_path / "d.npz")


def test_a_streaming_model_takes_clips():
    model = load_blob(corpus("pairs/field-okay-nabu-v2/new.tflite")).data
    for shape in (5, 60, 40), (5, 20, 1, 3, 40):
        assert Samples.of(np.zeros(shape), model).inputs[0].shape == (5, 20, 1, 3, 40)
    for shape in (5, 61, 40), (5, 40, 60):
        with pytest.raises(BlobtoolError, match="shape"):
            Samples.of(np.zeros(shape), model)
