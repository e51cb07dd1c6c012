"""What `push` carries over from the parent, and that the service never runs a model for it."""

import hashlib
import json
import threading
from pathlib import Path

import numpy as np
import pytest
from sqlalchemy import update

from blobtool.blob import Blob, as_blob, make_probe, pack, probe
from service.registry.tables import VersionRow
from tests.client.live import as_json, as_operator, refused, typed
from tests.service import harness
from tests.support import ROOT, need_module

V1, V2 = (ROOT / "examples" / f"digits-v{number}.tflite" for number in (1, 2))
KEYS = {"labels": list("0123456789")}


@pytest.fixture
def live(tmp_path, monkeypatch):
    with as_operator(tmp_path, monkeypatch) as running:
        yield running


def pushed(live, arguments):
    version = as_json(f"blobtool push {arguments} --model digits")
    return Blob.parse(live.admin.versions.blob(version["sha256"]))


def test_keys_and_files_follow_the_latest_unless_told_not_to(live):
    first = pack(V1.read_bytes(), keys=KEYS | {"arena": 9000}, attachments={"a.txt": b"x"})
    live.admin.versions.push("digits", first.data)
    second = pushed(live, V2)
    assert (second.keys, second.attachments) == (KEYS, {"a.txt": b"x"})
    live.admin.versions.push("digits", pack(harness.MODEL, keys={"other": 1}).data)
    assert (pushed(live, V2), pushed(live, V1)) == (second, first)
    assert pushed(live, f"{V2} --no-inherit") == as_blob(V2)


def test_a_file_that_an_earlier_release_took_is_still_the_same_version(live):
    first = pushed(live, V1)
    live.admin.versions.push("digits", pack(V2.read_bytes(), keys=KEYS).data)
    with live.service.context.writing() as tx:
        tx.session.execute(update(VersionRow).values(model_file=None))
    assert pushed(live, V1) == first and pushed(live, V2).keys == KEYS
    assert len(list(live.admin.versions.list("digits"))) == 2


def test_a_self_test_is_renewed_by_the_client_and_never_by_the_service(live, monkeypatch):
    need_module("tflite_micro")
    digit = np.load(ROOT / "examples" / "digits-test.npz")["x"][1]
    first = pack(V1.read_bytes(), probe=make_probe(V1.read_bytes(), [digit]))
    runners, run = set(), probe._run

    def watched(*arguments):
        runners.add(threading.current_thread())
        return run(*arguments)

    monkeypatch.setattr(probe, "_run", watched)
    live.admin.versions.push("digits", first.data)
    bare = live.service.send("POST", "/v1/models/digits/versions", content=V2.read_bytes())
    harness.refused(bare, 422, "blobtool push")
    device = live.service.device(partition={"active": first.sha256})
    trained = device.api.post("/v1/d/trained", content=V2.read_bytes(), base=first.sha256)
    merged = live.service.post("/v1/models/digits/merges", {"base": "1"})
    assert "the self-test" in trained["warnings"][0] and merged["sha256"] == trained["sha256"]
    assert not runners
    second = pushed(live, V2)
    assert runners == {threading.current_thread()}
    assert second.probe != first.probe and second.probe.passes(second.data)
    assert pushed(live, V2) == second
    other = ROOT / "examples" / "digits-int8-v1.tflite"
    refused(f"blobtool push {other} --model digits", "does not fit", "--no-inherit")


def test_a_version_says_where_it_came_from(live):
    Path("eval.json").write_text(json.dumps({"metrics": {"accuracy": 0.9, "auc": 0.8}}), "utf-16")
    origin = f"--commit abc123 --run-url https://ci.example/7 --fitted-from {V2}"
    build = "--model digits --label 1.0 --variant small"
    typed(f"blobtool push {V1} {build} {origin} --metrics-from eval.json --metric auc=0.7")
    shown = as_json("blobtool versions show digits 1.0")
    assert (shown["commit"], shown["run_url"]) == ("abc123", "https://ci.example/7")
    assert shown["fitted_from"] == hashlib.sha256(V2.read_bytes()).hexdigest()
    assert shown["metrics"] == {"accuracy": 0.9, "auc": 0.7}
    typed(f"blobtool push {V2} --model digits --label 1.0")
    typed("blobtool versions download digits 1.0 --variant small -o small.blob")
    assert Path("small.blob").read_bytes() == as_blob(V1).data
    refused(f"blobtool push {V1} {build} --metrics-from {V1}", "blobtool eval --json")
    refused(f"blobtool push {V1} {build} --run-url javascript:alert(1)", "run_url")


def test_figures_go_only_with_the_model_that_they_were_measured_on(live):
    need_module("ai_edge_litert")
    Path("v2.blob").write_bytes(pack(V2.read_bytes(), keys=KEYS).data)
    report = as_json(f"blobtool eval v2.blob --data {ROOT / 'examples' / 'digits-test.npz'}")
    Path("eval.json").write_text(json.dumps(report))
    refused(f"blobtool push {V1} -m digits --metrics-from eval.json", "another model")
    for file in V2, "v2.blob":
        typed(f"blobtool push {file} -m digits --metrics-from eval.json")
    assert "mean_recall=0.92946," in typed("blobtool versions list digits").stdout
    made = typed("blobtool tokens create ci --role publisher --model digits,digts")
    assert "no model digts" in made.stderr and "no model digits" not in made.stderr
