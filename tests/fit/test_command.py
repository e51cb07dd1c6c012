import json

import numpy as np
import pytest

from blobtool.blob import load_blob
from blobtool.errors import BlobtoolError
from blobtool.fit import Budget, Dataset, fit, load_dataset
from blobtool.fit.budget import parse_share
from tests.support import ROOT, assert_refused, need_module, run

OLD, NEW = (ROOT / "examples" / f"digits-v{n}.circle" for n in (1, 2))
DATA = ROOT / "examples" / "digits-test.npz"
INT8 = load_blob(ROOT / "examples" / "digits-int8-v2.tflite")
X = np.zeros((30, 64), np.float32)


def test_fit_then_diff(tmp_path):
    result = run("blobtool", "fit", OLD, NEW, "--budget", "1%", "-o", "near.blob", cwd=tmp_path)
    assert "Quality was not measured" in result.stdout and not result.stderr
    run("blobtool", "diff", OLD, "near.blob", "-o", "p", cwd=tmp_path)
    size = (tmp_path / "p").stat().st_size
    assert size <= NEW.stat().st_size / 100 and f"{size} bytes" in result.stdout


def test_reports_with_data(tmp_path):
    need_module("onert")
    arguments = "blobtool", "fit", OLD, NEW, "--eval", DATA, "-o", tmp_path / "near.blob"
    report = json.loads(run(*arguments, "--min-agreement", "97%", "--json").stdout)
    assert report["sha256"] == load_blob(tmp_path / "near.blob").sha256
    assert report["quality"]["held_out"]["fitted"]["agreement"] >= 0.97
    assert (report["quality"]["runtime"], report["quality"]["all"]["samples"]) == ("onert", 400)
    rows = [line.split() for line in run(*arguments, "--budget", "250").stdout.splitlines()]
    assert next(row for row in rows if row[:1] == ["new"])[-2:] == ["100.0%", "93.0%"]


def test_a_refusal_writes_nothing(tmp_path):
    result = run("blobtool", "fit", OLD, NEW, "--budget", "10", "-o", tmp_path / "near.blob")
    assert_refused(result, "cannot be met")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "options", ["-o x", "-o x --budget lots", "-o x --min-agreement 99%", "-o new --budget 1k"]
)
def test_wrong_usage(tmp_path, options):
    assert run("blobtool", "fit", "old", "new", *options.split(), cwd=tmp_path).returncode == 2


@pytest.mark.parametrize(
    ("text", "size"),
    [("5%", 500), (" 2,5 % ", 250), (".5%", 50), ("8k", 8192), ("1.5 KiB", 1536), ("8,192", 8192)],
)
def test_budgets(text, size):
    assert Budget.parse(text).bytes_for(10_000) == size


@pytest.mark.parametrize("text", ["", "0", "0%", "-5%", "101%", "0.05", "nan%", "5%%"])
def test_what_is_no_budget(text):
    with pytest.raises(ValueError, match="not a budget"):
        Budget.parse(text)


def test_shares():
    assert [parse_share(text) for text in ("99%", "0.99", "99", "1", "1%")] == [0.99] * 3 + [
        1,
        0.01,
    ]


def test_data_as_people_save_it(tmp_path):
    stored = np.full((30, 8, 8), 127, np.int8)
    np.savez_compressed(tmp_path / "d.npz", X=stored, Y=np.eye(10)[np.arange(30) % 10])
    data = load_dataset(tmp_path / "d.npz").for_model(INT8.data)
    assert data.inputs[0] == pytest.approx(np.ones((30, 1, 64)))
    assert data.labels.ravel().tolist() == [*range(10)] * 3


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
        load_dataset(tmp_path / "d.npz").for_model(INT8.data)


@pytest.mark.parametrize("size", [0, 10, 3000])
def test_a_cut_off_file(tmp_path, size):
    (tmp_path / "d.npz").write_bytes(DATA.read_bytes()[:size])
    with pytest.raises(BlobtoolError):
        load_dataset(tmp_path / "d.npz")


def test_too_few_samples_to_judge_on():
    with pytest.raises(BlobtoolError, match="fewer than 20"):
        fit(INT8, INT8, data=Dataset([X[:5]]), min_agreement=0.9)
