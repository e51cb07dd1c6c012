import json

import pytest

from blobtool.blob import load_blob
from blobtool.fit import Budget
from blobtool.fit.budget import parse_share
from tests.support import ROOT, assert_refused, need_module, run

OLD, NEW = (ROOT / "examples" / f"digits-v{n}.circle" for n in (1, 2))
DATA = ROOT / "examples" / "digits-test.npz"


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
    assert ["new", "400", "100.0%", "100.0%", "0.0%", "93.0%"] in rows


def test_a_refusal_writes_nothing(tmp_path):
    result = run("blobtool", "fit", OLD, NEW, "--budget", "10", "-o", tmp_path / "near.blob")
    assert_refused(result, "cannot be met")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "options",
    [
        "-o x",
        "-o x --budget lots",
        "-o x --min-agreement 99%",
        "-o new --budget 1k",
        "-o x --budget 1k --eval d --task sorting",
    ],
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
