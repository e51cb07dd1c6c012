"""Real models go from the commands, through the service and a pty, into flash."""

import shlex
import sys

import numpy as np
import pytest

from blobtool.blob import load_blob
from blobtool.runtimes import Runner, random_samples
from device_agent.sim import DeviceSpec
from device_agent.sim.spec import lay_out
from tests.client.live import VARIABLES, as_json
from tests.support import corpus, need_module
from tests.system.processes import Api, Process

PAIRS = {
    "kws": ("pairs/kws-int8-full/old.tflite", "pairs/kws-int8-full/new.tflite"),
    "resnet": ("pairs/resnet-f32-head/old.tflite", "pairs/resnet-f32-head/new.tflite"),
    "boston": ("one/om_boston_housing.circle", "one/gen_onert_boston_adam.circle"),
}
BEST_GENERAL_PURPOSE_KWS_PATCH = 11_975


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pty")
def test_three_real_updates_arrive_exactly_and_run_in_stock_runtimes(tmp_path, monkeypatch):
    need_module("tflite_micro")
    need_module("onert")
    files = {name: [corpus(path) for path in pair] for name, pair in PAIRS.items()}
    data, token = tmp_path / "data", tmp_path / "gateway.token"

    def sim(name):
        options = "--flash", tmp_path / f"{name}.bin", "--trust", data / "signing.pub"
        return Process(tmp_path / "sim.log", "blob-agent", "sim", *options, "--device-id", name)

    with (
        Api(data) as api,
        api.admin() as admin,
        sim("kws") as a,
        sim("resnet") as b,
        sim("boston") as c,
    ):
        for variable in VARIABLES:
            monkeypatch.delenv(f"BLOBTOOL_{variable}", raising=False)
        monkeypatch.setenv("BLOBTOOL_SERVER", api.url)
        monkeypatch.setenv("BLOBTOOL_TOKEN_FILE", str(api.token_file))
        ports = [f"--port={device.first_line()}" for device in (a, b, c)]

        def typed(*arguments):
            return as_json(shlex.join(map(str, arguments)))

        def gateway():
            options = "--token-file", token, "--state", tmp_path / "state", "--once"
            visits = typed("blob-agent", "gateway", *ports, *options)["devices"]
            return {visit["name"]: visit["updates"] for visit in visits}

        typed("blobtool", "tokens", "create", "bench", "--role", "gateway", "-o", token)
        assert gateway() == {name: [] for name in PAIRS}
        for index, kind in enumerate(["full", "delta"]):
            for name, pair in files.items():
                pushed = typed("blobtool", "push", pair[index], "--model", name)
                assert pushed["sha256"] == load_blob(pair[index]).sha256
                typed("blobtool", "devices", "pin", name, "--model", name)
            for name, (update,) in gateway().items():
                assert (update["kind"], update["state"]) == (kind, "confirmed")
                assert admin.devices.get(name).partitions[0].active == update["sha256"]
        assert (
            admin.devices.get("kws").partitions[0].last_attempt.size
            < BEST_GENERAL_PURPOSE_KWS_PATCH
        )

    for name, (old, new) in files.items():
        assert_flash_runs(tmp_path / f"{name}.bin", old, new)


def assert_flash_runs(flash, old, new):
    (layout,), _ = lay_out(DeviceSpec())
    blob, image = load_blob(new).data, flash.read_bytes()
    slots = [image[at : at + size] for at, size in (layout.first_slot, layout.second_slot)]
    (slot,) = [slot for slot in slots if slot[: len(blob)] == blob]
    samples = random_samples(blob, 3)
    with Runner("onert" if new.suffix == ".circle" else "tflite-micro") as runner:
        before, wanted, got = (
            runner.run(m, samples) for m in (old.read_bytes(), new.read_bytes(), slot)
        )
    assert [output.tobytes() for output in got] == [output.tobytes() for output in wanted]
    assert not all(map(np.array_equal, before, got)), "the samples do not tell the models apart"
