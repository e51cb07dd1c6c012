import json
import sys
from pathlib import Path

import numpy as np
import pytest

from blobtool.blob import PackOptions, load_blob, pack, unpack
from blobtool.cli import main
from blobtool.training import import_checkpoint
from blobtool.training.settings import TrainingSettings, settings_of
from tests.support import ROOT, need_module
from tests.training.training_support import EXAMPLES, arrays, changed, dense, digits, nudged

GOLDEN = ROOT / "tests" / "golden" / "training"
FILES = {
    "V1": EXAMPLES / "digits-v1.circle",
    "V2": EXAMPLES / "digits-v2.circle",
    "TFLITE": EXAMPLES / "digits-v1.tflite",
    "INT8": EXAMPLES / "digits-int8-v1.tflite",
    "DATA": EXAMPLES / "digits-test.npz",
}


@pytest.fixture
def typed(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, expects an exit code, and gives stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def typed(line, *more, code=0):
        arguments = [str(FILES.get(word, word)) for word in line.split()]
        monkeypatch.setattr(sys, "argv", ["blobtool", *arguments, *more])
        with pytest.raises(SystemExit) as end:
            main()
        out, error = capsys.readouterr()
        assert (end.value.code or 0) == code, error
        assert code != 1 or len(error.splitlines()) == 1
        return json.loads(out) if "--json" in line and not code else out + error

    return typed


@pytest.mark.parametrize(
    ("choice", "wanted"),
    [
        ("last2", [8, 9]),
        ("none", []),
        ("all", [*range(10)]),
        (" 1 - 5, 7 ,9", [1, 2, 3, 4, 5, 7, 9]),
    ],
)
def test_a_choice_among_ten_operators_is_written_and_shown(typed, choice, wanted):
    Path("ten.circle").write_bytes(unpack(dense(*[2] * 10)))
    typed("train-config ten.circle -o plus.circle --train", choice)
    assert typed("train-config plus.circle --json")["trainable_ops"] == wanted
    assert str(wanted) in typed("train-config plus.circle")


def test_options_override_the_file_which_overrides_the_model(typed):
    assert "no training settings" in typed("train-config TFLITE")
    typed("train-config TFLITE --epochs 3 --batch-size 2 --optimizer SGD -o p.circle")
    Path("p.json").write_text('{"batchSize": 8, "fineTuning": 3}')
    typed("train-config p.circle p.json --train last2 -o p.circle")
    assert settings_of(load_blob("p.circle").model) == TrainingSettings(
        (2, 3), "sgd", batch_size=8, epochs=3
    )


@pytest.mark.parametrize(
    ("line", "optimizer"),
    [
        ("--train last2 --micro-config c.bin", "sgd"),
        ("--rank bias --micro-config c.bin", "sgd"),
        ("--train 0,2", "sgd"),
        ("--train 0-2 --micro-config c.bin", "adam"),
        ("--train last2", "adam"),
    ],
)
def test_the_default_optimizer_is_one_that_onert_micro_survives(typed, line, optimizer):
    assert typed(f"train-config V1 {line} -o p.circle --json")["optimizer"] == optimizer


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--train last2 --optimizer adam", "saveCheckpoint"),
        ("--rank 1=bias --optimizer adam", "saveCheckpoint"),
        ("--rank upper --optimizer sgd", "overflows the heap"),
        ("--rank 2=lower", "overflows the heap"),
    ],
)
def test_settings_that_crash_onert_micro_are_not_written(typed, line, words):
    assert words in typed(f"train-config V1 {line} -o p.circle --micro-config c.bin", code=1)
    assert not list(Path().iterdir())


def test_a_config_file_is_not_added_to_adam_with_frozen_layers(typed):
    assert "saveCheckpoint" in typed("train-config V1 --train last2 -o p.circle")
    assert "--optimizer sgd" in typed("train-config p.circle --micro-config c.bin", code=1)


def test_train_config_warns_and_estimates(typed):
    assert "have no weights" in typed("train-config V1 --train last1 -o p.circle")
    assert "also trains 1" in typed("train-config V1 --train 0,2 -o p.circle")
    text = typed("train-config p.circle --micro-config p.bin")
    assert "also trains" not in text and "train_get_traininfo" in text
    assert "warning" not in typed("train-config V1 --train last2 -o q.circle")
    assert Path("p.bin").read_bytes().hex() == "1d00010002000000000002000000"
    small, large = (typed(f"train-config V1 --estimate --json --change {n}%") for n in (1, 50))
    sizes = [[row["patch_bytes"] for row in report["choices"]] for report in (small, large)]
    assert sizes[0] == sorted(sizes[0]) and all(map(int.__lt__, *sizes))


def test_a_blob_keeps_its_keys_and_gets_the_trainable_layers_on_their_own_sectors(typed):
    Path("m.blob").write_bytes(pack(digits().data, PackOptions(sector=4096), keys={"a": 1}).data)
    typed("train-config m.blob --train 0 -o p.blob")
    plus = load_blob("p.blob")
    sectors = {True: set(), False: set()}
    for t in plus.table:
        sectors[t.place in plus.trainable] |= {t.data.offset // 4096, (t.data.end - 1) // 4096}
    assert plus.keys == {"a": 1} and sectors[True].isdisjoint(sectors[False])


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("train-config V1 --train last2", 2, "give -o"),
        ("train-config V1 --train 9 -o o.circle", 1, "no operator 9"),
        ("train-config V1 --lr nan -o o.circle", 2, "above 0"),
        ("train-config V1 --loss hinge -o o.circle", 2, "is no loss"),
        ("train-config V1 --rank bias -o o.circle", 2, "--micro-config"),
        ("train-config V1 --train none -o o.circle --micro-config o.bin", 1, "at least one"),
        ("train-config V1 --estimate --change 0.05", 2, "percentage"),
        ("train-config TFLITE --train all -o o.tflite", 1, ".circle"),
        ("train V1 --data V1 -o o.blob", 1, "not an .npz"),
        ("train V1 --data DATA -o no/o.blob", 1, "folder"),
        ("train V1 --data DATA -o o.blob --checkpoint no/o.ckpt", 1, "folder"),
        ("train INT8 --data DATA -o o.blob", 1, "v1.tflite: onert trains only float32"),
        ("train TFLITE --data DATA -o o.circle", 1, ".tflite"),
        ("import-checkpoint V1 DATA -o o.blob", 1, "no checkpoint"),
        ("import-checkpoint V1 b.ckpt -o b.ckpt", 1, "would be lost"),
        ("merge V1 V2 V2 --samples 1,000,5 -o o.blob", 2, "2 whole numbers"),
        ("merge V1 V2 --samples 5 --method median -o o.blob", 2, "Drop --samples"),
    ],
)
def test_refusals_write_nothing(typed, line, code, words):
    assert words in typed(line, code=code)
    assert not list(Path().iterdir())


def test_train_reports_scores_and_resumes(typed):
    need_module("onert")
    options = "train TFLITE --data DATA --train last2 --lr 0.01 --checkpoint s.ckpt"
    report = typed(f"{options} --epochs 2 -o a.blob --json")
    assert report["before"]["accuracy"] == pytest.approx(0.7875)
    assert report["after"]["accuracy"] > 0.8 and report["steps"] == 26
    text = typed(f"{options} --epochs 3 --resume s.ckpt --eval DATA -o b.tflite")
    assert f"accuracy  {report['after']['accuracy']:.1%} before" in text and "39 steps" in text
    base = load_blob(FILES["TFLITE"])
    assert Path("b.tflite").read_bytes() == unpack(
        import_checkpoint(base, Path("s.ckpt").read_bytes())
    )


def test_train_says_how_to_get_onert(typed, monkeypatch):
    monkeypatch.setattr("blobtool.training.session.installed", list)
    assert "blobtool[onert]" in typed("train V1 --data DATA -o o.blob", code=1)


def test_export_import_merge_and_rebase(typed):
    typed("export V2 --ops last2 -o a.ckpt")
    report = typed("import-checkpoint V1 a.ckpt -o a.blob --json")
    assert (report["kind"], report["sha256"]) == ("onert-micro", digits("v2").sha256)
    assert [tensor["name"] for tensor in report["changed"]] == ["dense3/weights", "dense3/bias"]
    assert "no weight differs" in typed("merge V1 a.ckpt V1 --samples 1,3 -o m.circle")
    wanted = arrays(digits())[7] * 0.75 + arrays(digits("v2"))[7] * 0.25
    np.testing.assert_allclose(arrays(load_blob("m.circle"))[7], wanted, atol=1e-6)
    Path("new.blob").write_bytes(nudged(digits(), {1}).data)
    typed("rebase V1 a.ckpt new.blob -o r.blob")
    assert load_blob("r.blob") == nudged(digits("v2"), {1})


def test_released_files_still_open():
    base = load_blob(GOLDEN / "plus.circle")
    assert settings_of(base.model) == TrainingSettings((2, 3), learning_rate=0.01)
    assert not changed(import_checkpoint(base, (GOLDEN / "v2.ckpt").read_bytes()), digits("v2"))
