"""`flash` and `rollback` against a simulated device on a real socket."""

import contextlib
import json
import shutil

import pytest

from blobtool.blob import PackOptions, as_blob, pack
from blobtool.release import PrivateKey, Release, release_of, sign
from device_agent.sim import PartitionSpec, serve_in_thread
from tests.device_agent.bench_support import (
    V1,
    V2,
    changed,
    example,
    noise,
    small_device,
    update_to,
)
from tests.device_agent.cli.cli_support import agent, agent_json
from tests.support import assert_refused


@pytest.fixture
def attach():
    """Makes a device and serves it. Returns the device and the options that reach it."""
    with contextlib.ExitStack() as stack:

        def make(holding=None, **spec):
            device = small_device(**spec)
            if holding:
                device.install(update_to(holding))
            return device, ("--port", stack.enter_context(serve_in_thread(device)))

        yield make


@pytest.fixture
def save(tmp_path):
    def write(data, name="new.blob"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return write


@pytest.fixture
def key(save):
    private = PrivateKey.generate()
    private.path = save(private.to_pem(), "key.pem")
    return private


def test_a_full_image_then_a_delta_then_nothing(attach):
    device, port = attach()
    first, second, third = (agent_json("flash", model, *port) for model in (V1, V2, V2))
    assert [run["kind"] for run in (first, second, third)] == ["full", "delta", "none"]
    assert second["sha256"] == third["sha256"] == example(V2).sha256
    assert second["base"] == first["sha256"]
    assert first["bytes_sent"] > second["bytes_sent"] > second["update_size"] > third["bytes_sent"]
    assert second["seconds"] > 0 and second["state"] == "confirmed"
    assert device.model() == example(V2).data
    assert "already has" in agent("flash", V2, *port).stdout


def test_a_model_inherits_the_options_and_keys_of_the_blob_that_it_meets(attach, save):
    old = pack(V1.read_bytes(), PackOptions(align=64), keys={"threshold": 3})
    device, port = attach()
    agent_json("flash", save(old.data), *port)
    assert agent_json("flash", V2, *port)["sha256"] == as_blob(V2.read_bytes(), old).sha256
    assert as_blob(device.model()).keys == {"threshold": 3}
    assert agent_json("flash", V2, *port)["kind"] == "none"


def test_a_dry_run_changes_neither_device_nor_cache(attach, tmp_path):
    device, port = attach()
    plan = agent_json("flash", V1, *port, "--dry-run")
    assert (plan["kind"], plan["state"]) == ("full", "planned")
    assert device.chip.writes == 0 and not (tmp_path / "cache").exists()
    assert agent_json("flash", V1, *port)["update_size"] == plan["update_size"]


def test_an_unknown_base_is_read_back_where_that_pays(attach, save):
    device, port = attach(noise(60_000))
    near = changed(noise(60_000), 20_000, 2000)
    result = agent_json("flash", save(near.data), *port)
    assert result["kind"] == "delta"
    assert result["bytes_sent"] + result["bytes_received"] < 12_000
    assert device.model() == near.data


@pytest.mark.parametrize(("seed", "allow_read"), [(1, True), (0, False)])
def test_otherwise_an_unknown_base_gets_a_full_image(attach, save, seed, allow_read):
    _, port = attach(noise(20_000), allow_read=allow_read)
    result = agent_json("flash", save(changed(noise(20_000, seed), 0, 10).data), *port)
    assert result["kind"] == "full" and result["bytes_received"] < 5000


def test_a_damaged_cache_is_not_believed(attach, tmp_path):
    device, port = attach(allow_read=False)
    agent_json("flash", V1, *port)
    (cached,) = (tmp_path / "cache").rglob("*.blob")
    cached.write_bytes(example(V2).data)
    assert agent_json("flash", V2, *port)["kind"] == "full"
    assert device.model() == example(V2).data


def test_a_cache_that_cannot_be_written_is_only_a_warning(attach, tmp_path):
    (tmp_path / "cache").write_text("a file")
    result = agent("flash", V1, *attach()[1])
    assert result.returncode == 0 and "warning: the next update may be larger" in result.stderr


def test_a_base_that_has_decayed_in_flash_gets_a_full_image(attach):
    device, port = attach()
    agent_json("flash", V1, *port)
    device.flash[1000] ^= 1
    assert agent_json("flash", V2, *port)["kind"] == "full"
    assert device.model() == example(V2).data


def test_sectors_that_the_spare_slot_already_holds_are_not_erased(attach, save):
    _, port = attach()
    versions = [changed(noise(60_000), 100, size) for size in (1, 2, 3)]
    erases = [agent_json("flash", save(blob.data), *port)["erases"] for blob in versions]
    assert erases[2] <= 4 < 15 <= erases[1]


@pytest.mark.parametrize("content", [b"", b"PK not a model", V1.read_bytes()[:900]])
def test_a_bad_file_is_refused_and_the_device_keeps_its_model(attach, save, content):
    device, port = attach(example(V1))
    assert_refused(agent("flash", save(content, "bad.tflite"), *port), "bad.tflite")
    assert device.model() == example(V1).data


def test_raw_takes_a_foreign_file(attach, save):
    device, port = attach()
    agent_json("flash", save(b"ET12" * 300, "model.pte"), *port, "--raw")
    assert device.model().startswith(b"ET12" * 300)


def test_a_missing_file_or_port_is_one_line(tmp_path):
    assert_refused(agent("flash", tmp_path / "gone.tflite", "--port", "x"), "gone.tflite")
    assert_refused(agent("flash", V1, "--port", tmp_path / "tty"), "no such port")


def test_a_model_that_the_device_cannot_run_needs_force(attach):
    device, port = attach(operators=("CONV_2D",))
    assert_refused(agent("flash", V1, *port), "FULLY_CONNECTED", "--force")
    assert device.chip.writes == 0
    assert "FULLY_CONNECTED" in agent_json("flash", V1, *port, "--force")["warnings"][0]
    assert device.model() == example(V1).data


@pytest.mark.parametrize("force", [(), ("--force",)])
def test_a_blob_larger_than_the_slot_is_refused(attach, save, force):
    device, port = attach()
    assert_refused(agent("flash", save(noise(140_000).data), *port, *force))
    assert device.chip.writes == 0


def test_a_key_signs_above_the_floor_and_rollback_is_a_new_release(attach, key):
    device, port = attach(keys=(key.public,))
    signed = (*port, "--key", key.path)
    assert_refused(agent("flash", V1, *port), "--key")
    assert agent_json("flash", V1, *signed, "--sequence", 10)["sequence"] == 10
    assert_refused(agent("flash", V2, *signed, "--sequence", 9), "floor of 10")
    assert_refused(agent("flash", V2, *signed, "--product", "toaster"), "toaster")
    assert agent_json("flash", V2, *signed)["sequence"] == 11
    assert_refused(agent("rollback", *port), "--key")
    back = agent_json("rollback", *signed)
    assert (back["sequence"], back["kind"]) == (12, "delta")
    assert device.model() == example(V1).data


def test_another_key_is_refused_by_name(attach, key):
    _, port = attach(keys=(PrivateKey.generate().public,))
    assert_refused(agent("flash", V1, *port, "--key", key.path), key.public.id)


def test_a_release_signed_elsewhere(attach, key, save):
    device, port = attach(keys=(key.public,))
    release = save(sign(release_of(example(V1), "sim", "model", 3), key).to_bytes(), "v1.release")
    assert_refused(agent("flash", V2, *port, "--release", release), "another blob")
    assert_refused(agent("flash", release, *port), "--release")
    assert agent_json("flash", V1, *port, "--release", release)["sequence"] == 3
    other = save(sign(release_of(example(V2), "sim", "model", 4), key).to_bytes(), "v2.release")
    assert_refused(agent("flash", V1, *port, "--release", other), "another blob")
    assert_refused(agent("flash", other, *port, "--release", V1), V1.name, "not a release")
    assert device.model() == example(V1).data


def test_an_exported_update_and_a_clearing_release_are_sent_as_they_are(attach, save):
    device, port = attach(example(V1))
    update = update_to(example(V2), example(V1))
    assert_refused(agent("flash", save(update[:-9]), *port), "cut off")
    assert_refused(agent("flash", save(update_to(example(V2), noise(500))), *port), "does not run")
    assert agent_json("flash", save(update), *port)["kind"] == "delta"
    assert device.model() == example(V2).data
    agent_json("flash", save(Release("sim", "model", 0, action="clear").to_bytes()), *port)
    assert device.model() is None


def test_a_reverted_model_is_a_failure_with_its_reason(attach):
    device, port = attach(example(V1))
    device.self_test = lambda _: False
    assert_refused(agent("flash", V2, *port), "keeps its old one", "self-test")
    assert "self-test" in agent("status", *port).stdout


def test_a_model_that_is_not_confirmed_in_time(attach):
    device, port = attach(example(V1))
    device.stop_at = "trial"
    assert_refused(agent("flash", V2, *port, "--wait", 0.05), "--wait")
    assert agent_json("flash", V2, *port, "--wait", 0)["kind"] == "none"
    assert_refused(agent("flash", V1, *port), "on trial")
    assert_refused(agent("rollback", *port), "Restart")


def test_a_slot_that_the_application_holds_is_not_overwritten(attach, save):
    device, port = attach(example(V1))
    device.hold()
    agent_json("flash", V2, *port)
    assert_refused(agent("flash", save(noise(500).data), *port), "holds the slot")


def test_partitions_are_chosen_by_name_or_address(attach):
    specs = PartitionSpec("kws", 1 << 16), PartitionSpec("vision", 1 << 16)
    device, port = attach(partitions=specs)
    assert_refused(agent("flash", V1, *port), "kws, vision")
    agent_json("flash", V1, *port, "--partition", "vision")
    agent_json("flash", V2, *port, "--partition", "0x90000000")
    assert (device.model("kws"), device.model("vision")) == (example(V2).data, example(V1).data)
    assert agent_json("status", *port, "--partition", "vision")["active"] == example(V1).sha256


def test_the_built_in_model_is_the_first_base_and_the_way_back(attach, save):
    device, port = attach(builtin=noise(20_000).data)
    assert agent_json("flash", save(changed(noise(20_000), 0, 99).data), *port)["kind"] == "delta"
    agent_json("rollback", *port)
    assert device.model() == noise(20_000).data


def test_one_slot_takes_deltas_and_rolls_back(attach):
    device, port = attach(slots=1)
    assert_refused(agent("rollback", *port), "no earlier model")
    assert [agent_json("flash", model, *port)["kind"] for model in (V1, V2)] == ["full", "delta"]
    assert device.model() == example(V2).data
    agent_json("rollback", *port)
    assert device.model() == example(V1).data


@pytest.mark.parametrize("allowed", [False, True])
def test_one_slot_is_overwritten_only_if_the_firmware_allows(attach, save, allowed):
    device, port = attach(noise(9000), slots=1, staging_size=4096, allow_overwrite=allowed)
    result = agent("flash", save(noise(9000, 1).data), *port)
    assert ("no model until" if allowed else "can stage") in result.stderr
    assert device.model() == noise(9000, int(allowed)).data


def test_rollback_reads_the_spare_slot_on_another_computer(attach, tmp_path):
    device, port = attach()
    for model in V1, V2:
        agent_json("flash", model, *port)
    shutil.rmtree(tmp_path / "cache")
    agent_json("rollback", *port)
    assert device.model() == example(V1).data


def test_rollback_to_a_hash_and_never_to_a_dropped_model(attach, save):
    device, port = attach()
    for model in V1, V2:
        agent_json("flash", model, *port)
    device.self_test = lambda data: data != noise(500).data
    assert agent("flash", save(noise(500).data), *port).returncode == 1
    assert agent_json("rollback", *port)["sha256"] == example(V1).sha256
    assert agent_json("rollback", *port, "--to", example(V2).sha256[:8])["kind"] == "delta"
    assert_refused(agent("rollback", *port, "--to", "zz"), "no blobs")


def test_several_ports_at_once_and_one_failure_stops_no_other(attach, tmp_path):
    (first, one), (second, two) = attach(), attach(builtin=example(V2).data)
    result = agent("flash", V2, *one, "--port", tmp_path / "tty", *two, "--json")
    assert_refused(result, "no such port")
    devices = json.loads(result.stdout)["devices"]
    assert [device.get("kind") for device in devices] == ["full", None, "none"]
    assert first.model() == second.model() == example(V2).data


@pytest.mark.parametrize(
    "options",
    [("--watch", "--json"), ("--sequence", 1), ("--wait", "nan"), ("--baud", 0), ("--port", "")],
)
def test_wrong_usage_exits_2(options):
    assert agent("flash", V1, "--port", "x", *options).returncode == 2


def test_weights_only_blobs_take_deltas_too(attach, save):
    device, port = attach()
    old = pack(V1.read_bytes(), PackOptions(weights_only=True))
    agent_json("flash", save(old.data), *port)
    assert agent_json("flash", V2, *port)["kind"] == "delta"
    assert device.model() == as_blob(V2.read_bytes(), old).data


def test_an_update_goes_to_the_partition_that_its_release_names(attach, save):
    device, port = attach(partitions=(PartitionSpec("a", 1 << 16), PartitionSpec("b", 1 << 16)))
    update = save(update_to(example(V1), partition="b"))
    assert_refused(agent("flash", update, *port, "--partition", "a"), "partition b")
    agent_json("flash", update, *port)
    assert (device.model("a"), device.model("b")) == (None, example(V1).data)
