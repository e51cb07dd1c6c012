import pytest

from blobtool.blob import load_blob
from device_agent.sim import serve_in_thread
from tests.device_agent.bench_support import V1, noise, small_device, update_to
from tests.device_agent.cli.cli_support import agent, agent_json
from tests.support import assert_refused, corpus


def weights(blob):
    return [bytes(tensor.data.of(blob.data)) for tensor in blob.table]


def trained_device(**spec):
    device = small_device(**spec)
    device.install(update_to(load_blob(corpus("one/om_boston_housing.circle"))))
    device.save_local(corpus("one/gen_om_boston_adam.ckpt").read_bytes(), steps=12, samples=96)
    return device


@pytest.mark.parametrize("updated", [False, True])
def test_a_real_checkpoint_comes_back_as_a_blob(tmp_path, updated):
    device, output = trained_device(), tmp_path / "trained.blob"
    if updated:
        device.install(update_to(noise(500)))
    with serve_in_thread(device) as port:
        result = agent_json("pull", "--port", port, "-o", output)
    assert (result["steps"], result["samples"]) == (12, 96)
    assert result["sha256"] == load_blob(output).sha256
    assert weights(load_blob(output)) == weights(load_blob(corpus("one/gen_om_boston_adam.circle")))


def test_a_base_that_cannot_be_read_must_be_given_and_be_the_right_one(tmp_path):
    output = tmp_path / "trained.blob"
    with serve_in_thread(trained_device(allow_read=False)) as port:
        pull = "pull", "--port", port, "-o", output
        assert_refused(agent(*pull), "--base")
        assert_refused(agent(*pull, "--base", V1), "is another")
        assert not output.exists()
        agent_json(*pull, "--base", corpus("one/om_boston_housing.circle"))
    assert load_blob(output).model
