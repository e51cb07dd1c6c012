"""ONNX and ExecuTorch models, flashed to the real receiver in a simulated device."""

import pytest

from blobtool.blob import Blob, pack, unpack
from device_agent.sim import DeviceSpec, SimDevice, serve_in_thread
from tests.device_agent.cli.cli_support import agent, agent_json
from tests.formats.models import pair


@pytest.mark.parametrize("kind", ["onnx-qdq", "pte-cortexm-int8"])
def test_a_fine_tune_is_flashed_and_another_model_is_refused(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    old, new = pair(f"kws-{kind}-head")
    (tmp_path / "old.blob").write_bytes(pack(old, keys={"threshold": 0.5}).data)
    device = SimDevice(DeviceSpec())
    with serve_in_thread(device) as port:
        agent_json("flash", tmp_path / "old.blob", "--port", port)
        assert agent_json("flash", new, "--port", port)["kind"] == "delta"
        refused = agent("flash", pair(f"resnet-{kind}-head")[1], "--port", port)
    assert refused.returncode == 1 and "input 0" in refused.stderr
    running = Blob.parse(device.model())
    assert (unpack(running), running.keys) == (new.read_bytes(), {"threshold": 0.5})
