"""Every way to ship a model refuses the same things, and keeps the same settings."""

import contextlib
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from blobtool import cli
from blobtool.blob import as_blob, load_blob, pack
from blobtool.delta import read_header
from blobtool.release import Release, needs_of
from blobtool.update import load_encryption_key, split_update
from device_agent.sim import DeviceSpec, PartitionSpec, SimDevice, serve_in_thread
from tests.device_agent.cli.cli_support import agent, agent_json
from tests.released import build as released
from tests.support import ROOT, assert_refused, corpus

SIGN = "--key k.pem --product sim --sequence 1"


def blobtool(line):
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["blobtool", *line.split()]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as end,
    ):
        cli.main()
    return subprocess.CompletedProcess(line, end.value.code, out.getvalue(), err.getvalue())


def done(line):
    result = blobtool(line)
    assert result.returncode == 0, result.stderr
    return result


def take_case(name):
    for path in corpus(f"../cases/{name}").iterdir():
        shutil.copyfile(path, path.name)


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name, example in {"v1": "int8-v1", "v2": "int8-v2", "float": "v2"}.items():
        shutil.copy(ROOT / f"examples/digits-{example}.tflite", f"{name}.tflite")
    done("keygen -o k")


@pytest.fixture
def attach():
    with contextlib.ExitStack() as stack:

        def make(**spec):
            device = SimDevice(DeviceSpec(**spec))
            return device, ("--port", stack.enter_context(serve_in_thread(device)))

        yield make


@pytest.fixture(params=["device", "file"])
def port(request, attach):
    return attach()[1] if request.param == "device" else ("--port", "file:running.tflite")


def runs(port):
    return agent_json("status", *port)["active"]


def change_computer():
    shutil.rmtree("cache")


def test_flash_refuses_other_inputs_and_outputs_unless_forced(port):
    old = agent_json("flash", "v1.tflite", *port)["sha256"]
    done("export float.tflite --product sim -o float.update")
    for file in "float.tflite", "float.update":
        assert_refused(agent("flash", file, *port), "input 0", "--force")
    assert_refused(agent("flash", "float.tflite", *port, "--dry-run"), "input 0")
    assert runs(port) == old
    forced = agent_json("flash", "float.tflite", *port, "--force")
    assert (forced["forced"], runs(port)) == (["input", "output"], forced["sha256"])


def test_flash_refuses_more_classes_than_labels(port):
    Path("labels.txt").write_text("\n".join("abcdefghijkl"))
    pair = corpus("pairs/kws-int8-grow")
    done(f"pack {pair}/old.tflite --attach labels.txt -o old.blob")
    agent_json("flash", "old.blob", *port)
    assert_refused(agent("flash", pair / "new.tflite", *port), "13", "12 labels")
    Path("labels.txt").write_text("\n".join("abcdefghijklm"))
    done(f"pack {pair}/new.tflite --attach labels.txt -o new.blob")
    agent_json("flash", "new.blob", *port)


def test_firmware_that_declares_the_new_inputs_needs_no_force(attach):
    io_hash = needs_of(load_blob("float.tflite")).io
    _, port = attach(partitions=(PartitionSpec(builtin=load_blob("v1.tflite").data, io=io_hash),))
    assert agent_json("flash", "float.tflite", *port)["forced"] == []


def test_flash_refuses_a_plain_model_over_a_vela_build(attach):
    _, port = attach(accelerator="ethos-u55-128")
    vela = corpus("ethos-u/kws-int8-full-u55-128")
    agent_json("flash", vela / "old.tflite", *port)
    assert_refused(agent("flash", corpus("pairs/kws-int8-full/new.tflite"), *port), "Vela")
    agent_json("flash", vela / "new.tflite", *port)


@pytest.mark.parametrize(
    ("case", "file", "words"),
    [("not-a-number", "model.tflite", "NaN"), ("external-buffers", "new.tflite", "not in this")],
)
def test_weights_that_cannot_compute_go_nowhere(case, file, words, attach):
    take_case(case)
    for options in "--product sim -o out.update", "--address 0 -o out.hex", "-o out.wof":
        assert_refused(blobtool(f"export {file} {options}"), words)
    assert_refused(blobtool(f"sign {file} {SIGN} -o out.release"), words)
    for port in attach()[1], ("--port", "file:out.tflite"):
        assert_refused(agent("flash", file, *port), words)
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize(
    "command",
    [
        "export float.tflite --base v1.tflite --product sim -o out.update",
        "export float.tflite --since v1.tflite --sector 4k --address 0 -o out.hex",
        f"sign float.tflite --base v1.tflite {SIGN} -o out.release",
    ],
)
def test_export_and_sign_compare_with_the_base(command):
    assert_refused(blobtool(command), "input 0", "--force")
    assert not list(Path().glob("out*"))
    assert "input 0" in done(f"{command} --force").stderr
    done(command.replace("float", "v2"))


def test_sign_packs_like_the_base_and_never_below_the_least_arena():
    done("pack v1.tflite --meta threshold=0.8 -o v1.blob")
    assert "cannot run in 1 " in done(f"sign v2.tflite --base v1.blob {SIGN} --arena 1 -o r").stderr
    release, blob = (
        Release.parse(Path("r").read_bytes()),
        load_blob("v2.tflite", load_blob("v1.blob")),
    )
    assert (release.sha256, release.needs.arena) == (blob.sha256, needs_of(blob).arena)


def test_a_measured_arena_does_not_pass_to_another_model(attach):
    take_case("arena-key-inherited")
    device, port = attach()
    done("pack old.tflite --meta arena=5776 --meta threshold=0.8 -o old.blob")
    agent_json("flash", "old.blob", *port)
    assert "arena does not pass" in agent("flash", "new.tflite", *port).stderr
    assert as_blob(device.model()).keys == {"threshold": 0.8}


def test_a_second_computer_reads_the_settings_back_where_it_may(attach):
    device, port = attach()
    Path("v1.blob").write_bytes(pack(load_blob("v1.tflite").data, keys={"threshold": 3}).data)
    agent_json("flash", "v1.blob", *port)
    change_computer()
    agent_json("flash", "v2.tflite", *port)
    assert as_blob(device.model()).keys == {"threshold": 3}


@pytest.mark.parametrize(
    "command",
    [
        "diff v1.tflite v2.tflite -o v2.tflite",
        "diff v1.tflite v2.tflite -o ./link",
        "apply v1.tflite p.patch -o v1.tflite",
        "apply v1.tflite p.patch --output=p.patch",
        "pack v1.tflite -o v1.tflite",
        "pack v1.tflite --attach labels=k.pub -o k.pub",
        f"sign v1.tflite {SIGN} -o k.pem",
        "export v2.tflite --base v1.tflite --product sim --format update -o v1.tflite",
    ],
)
def test_no_command_overwrites_its_input(command):
    done("diff v1.tflite v2.tflite -o p.patch")
    Path("link").symlink_to("v1.tflite")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert_refused(blobtool(command), "overwritten")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_input_is_replaced_when_that_is_asked_for():
    done("pack v1.tflite -o m.blob")
    done("diff m.blob v2.tflite -o p.patch")
    done("apply m.blob p.patch -o m.blob --in-place")
    assert load_blob("m.blob") == load_blob("v2.tflite")
    done("pack m.blob --meta threshold=3 -o m.blob")
    assert load_blob("m.blob").keys == {"threshold": 3}


def test_a_second_computer_does_not_drop_settings(attach):
    take_case("cold-cache-drops-settings")
    device, port = attach(allow_read=False)
    done("pack old.tflite --meta threshold=0.8 --probe probe.npy -o old.blob")
    old = agent_json("flash", "old.blob", *port)["sha256"]
    change_computer()
    assert_refused(agent("flash", "new.tflite", *port), "keys", "--like")
    assert runs(port) == old
    done("pack new.tflite --like old.blob -o new.blob")
    agent_json("flash", "new.blob", *port)
    assert as_blob(device.model()).keys == {"threshold": 0.8}


def test_a_second_computer_compares_inputs_and_outputs(attach):
    _, port = attach(allow_read=False)
    agent_json("flash", "v1.tflite", *port)
    change_computer()
    assert_refused(agent("flash", "float.tflite", *port), "inputs or outputs", "--force")
    assert agent_json("flash", "v2.tflite", *port)["warnings"] == []


def test_a_released_receiver_cannot_tell_so_a_second_computer_warns():
    sim = [*released.command("blob-agent"), "sim", "--flash", "d.bin", "--trust", "k.pub"]
    pipes = {"stdout": subprocess.PIPE, "text": True, "env": released.environment()}
    with subprocess.Popen([*sim, "--listen", "tcp://127.0.0.1:0"], **pipes) as process:
        try:
            options = "--port", process.stdout.readline().strip(), "--key", "k.pem"
            agent_json("flash", "v1.tflite", *options)
            change_computer()
            compared, settings = agent_json("flash", "v2.tflite", *options)["warnings"]
        finally:
            process.kill()
    assert "not compared" in compared and "--like" in settings


def test_a_device_with_an_encryption_key_is_sent_nothing_in_clear(attach):
    for name in "secret", "other":
        done(f"keygen --encryption -o {name}")
    device, port = attach(encryption_key=load_encryption_key(Path("secret.key")))
    assert_refused(agent("flash", "v1.tflite", *port), "--encrypt")
    assert_refused(agent("flash", "v1.tflite", *port, "--encrypt", "other.key"), ", not ")
    assert_refused(agent("flash", "v1.tflite", *attach()[1], "--encrypt", "other.key"), "has no")
    secret = *port, "--encrypt", "secret.key"
    kinds = [agent_json("flash", f"{name}.tflite", *secret)["kind"] for name in ("v1", "v2")]
    assert (kinds, device.model()) == (["full", "delta"], load_blob("v2.tflite").data)
    agent_json("rollback", *secret)
    assert device.model() == load_blob("v1.tflite").data
    assert device.spec.encryption_key.id in agent("status", *port).stdout


def test_an_encrypted_update_is_exported_verified_and_gated_without_its_key(attach):
    done("keygen --encryption -o secret")
    device, port = attach(encryption_key=load_encryption_key(Path("secret.key")))
    for name in "v1", "v2", "float":
        done(f"export {name}.tflite {SIGN} --encrypt secret.key -o {name}.update")
    assert "--decrypt" in done("verify v1.update --key k.pub").stdout
    assert "gives that blob" in done("verify v1.update --key k.pub --decrypt secret.key").stdout
    assert agent_json("flash", "v1.update", *port)["kind"] == "encrypted"
    assert_refused(agent("flash", "float.update", *port), "inputs or outputs")
    assert agent_json("flash", "v2.update", *port, "--encrypt", "secret.key")["kind"] == "full"
    assert device.model() == load_blob("v2.tflite").data


def test_status_shows_a_metric_that_is_not_a_number(attach):
    device, port = attach()
    device.metrics = {"loss": float("nan")}
    assert agent_json("status", *port)["metrics"] == {"loss": "nan"}
    assert "loss nan" in agent("status", *port).stdout


def test_flash_uses_the_best_codec_and_export_the_one_asked_for(attach):
    pair = corpus("ethos-u/kws-int8-full-u55-128")
    export = f"export {pair}/new.tflite --base {pair}/old.tflite --product sim"
    done(f"{export} -o 1.update"), done(f"{export} --codec 2 -o 2.update")
    updates = [Path(f"{codec}.update").read_bytes() for codec in (1, 2)]
    assert [read_header(split_update(update)[1]).codec for update in updates] == [1, 2]
    _, port = attach()
    agent_json("flash", pair / "old.tflite", *port)
    assert agent_json("flash", pair / "new.tflite", *port)["update_size"] == len(updates[1])


def test_outputs_that_swapped_places_are_refused(port):
    take_case("port-order-renamed")
    agent_json("flash", "old.tflite", *port)
    assert_refused(agent("flash", "new.tflite", *port), "order")


def test_a_release_names_the_accelerator_of_a_cop2_stream():
    take_case("vela-cop2")
    release = json.loads(done(f"sign model.tflite {SIGN} -o r --json").stdout)
    assert release["needs"]["accelerator"] == "ethos-u55-128"
