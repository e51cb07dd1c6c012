"""The steps of the ML guide's GitHub Actions job run against a real service and two devices."""

import hashlib
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from blobtool.api.access import NewToken
from blobtool.api.devices import DeviceChange
from blobtool.blob import load_blob
from blobtool.release import load_public_key
from device_agent.sim import DeviceSpec, PartitionSpec, SimDevice, serve_in_thread
from tests.support import ROOT, need_module, need_program
from tests.system.processes import Api, Process, clean_environment

OLD, NEW = (ROOT / "examples" / f"digits-v{n}.tflite" for n in (1, 2))
GITHUB = {
    "GITHUB_REF_NAME": "v2.0",
    "GITHUB_SHA": "5e" * 20,
    "GITHUB_SERVER_URL": "https://github.example",
    "GITHUB_REPOSITORY": "acme/digits",
    "GITHUB_RUN_ID": "7",
}


def steps():
    """All but the one that installs blobtool."""
    text = (ROOT / "docs" / "guides" / "ml-engineer.md").read_text("utf-8")
    job = yaml.safe_load(re.search(r"^```yaml\n(.*?)^```", text, re.M | re.S)[1])["jobs"]["release"]
    assert set(job["env"]) == {"BLOBTOOL_SERVER", "BLOBTOOL_TOKEN", "SOAK"}
    return [step for step in job["steps"] if "run" in step and step["name"] != "Install"]


def wait_until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.mark.skipif(sys.platform == "win32", reason="the job's steps are for bash")
@pytest.mark.long
def test_the_job_releases_a_fitted_model(tmp_path):
    need_module("ai_edge_litert")
    (tmp_path / "trained.tflite").symlink_to(NEW)
    (tmp_path / "test.npz").symlink_to(ROOT / "examples" / "digits-test.npz")
    old = load_blob(OLD)
    with Api(tmp_path / "service", poll_seconds=1) as api, api.admin() as admin:
        admin.versions.push("digits", old.data, label="v1.0")
        keys = (load_public_key(tmp_path / "service" / "signing.pub"),)
        staged, other = (
            SimDevice(
                DeviceSpec(partitions=(PartitionSpec(builtin=old.data),), keys=keys, device_id=name)
            )
            for name in ("staged", "other")
        )
        tokens = {
            role: admin.tokens.create(NewToken(name=role, role=role)).token
            for role in ("gateway", "operator")
        }
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        variables = {"BLOBTOOL_SERVER": api.url, "XDG_CACHE_HOME": tmp_path / "cache", "PATH": path}
        job = clean_environment(**variables, **GITHUB, BLOBTOOL_TOKEN=tokens["operator"], SOAK=0)
        with (
            serve_in_thread(staged) as first,
            serve_in_thread(other) as second,
            Process(
                tmp_path / "gateway.log",
                *("blob-agent", "gateway", "--state", tmp_path / "gateway"),
                *("--port", first, "--port", second),
                **variables,
                BLOBTOOL_TOKEN=tokens["gateway"],
            ),
        ):
            wait_until(lambda: len(list(admin.devices.list())) == 2)
            admin.devices.change("staged", DeviceChange(tags=["staging"]))
            for step in steps():
                if step["name"] == "Promote":
                    near = load_blob(tmp_path / "near.blob")
                    assert (staged.model(), other.model()) == (near.data, old.data)
                command = [need_program("bash"), "-e", "-c", step["run"]]
                done = subprocess.run(
                    command, cwd=tmp_path, env=job, capture_output=True, text=True, timeout=280
                )
                assert done.returncode == 0, f"{step['name']}: {done.stderr}"
            wait_until(lambda: other.model() == near.data)
        version = admin.versions.get("digits", "v2.0")
    assert (version.sha256, version.parent) == (near.sha256, old.sha256)
    assert version.metrics["accuracy"] == pytest.approx(0.93, abs=0.01)
    trained = hashlib.sha256(NEW.read_bytes()).hexdigest()
    assert (version.commit, version.fitted_from) == (GITHUB["GITHUB_SHA"], trained)
