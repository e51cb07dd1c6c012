"""The commands as processes: the simulator, signals, a terminal, and --watch."""

import contextlib
import os
import re
import signal
import sys
import time

import numpy as np
import pytest

from blobtool.blob import make_probe, pack
from blobtool.release import PrivateKey
from device_agent.sim import GEOMETRIES, LineSettings, serve_in_thread
from tests.device_agent.bench_support import V1, V2, example, noise, small_device
from tests.device_agent.cli.cli_support import agent, agent_json, sim, started
from tests.support import assert_refused, need_module

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a pty and signals")


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("listen", ["pty", "tcp://127.0.0.1:0"])
def test_the_simulator_keeps_all_its_state_in_its_file(tmp_path, listen):
    flash, copy = tmp_path / "flash.bin", tmp_path / "read.blob"
    with sim(flash, "--listen", listen) as port:
        assert agent_json("status", "--port", port)["active"] is None
        assert_refused(agent("read", "--port", port, "-o", copy), "no model")
        assert_refused(agent("pull", "--port", port, "-o", copy), "no trained weights")
        assert not copy.exists()
        agent_json("flash", V1, "--port", port)
        assert flash.read_bytes().startswith(example(V1).data)
        assert_refused(agent("sim", "--flash", flash), "another simulator")
    with sim(flash, "--listen", listen, "--log-text", "--local", V2) as port:
        assert agent_json("flash", V2, "--port", port)["kind"] == "delta"
        assert agent_json("read", "--port", port, "-o", copy)["sha256"] == example(V2).sha256
        assert copy.read_bytes() == example(V2).data
        saved = tmp_path / "saved.ckpt"
        assert agent_json("pull", "--port", port, "-o", saved)["base"] == example(V1).sha256
        assert saved.read_bytes() == V2.read_bytes()
        assert example(V2).sha256 in agent("status", "--port", port).stdout
    assert flash.read_bytes()[1 << 20 :].startswith(example(V2).data)


def test_the_simulator_s_options_reach_the_device(tmp_path):
    key = PrivateKey.generate()
    (tmp_path / "key.pub").write_bytes(key.public.to_pem())
    options = (
        "--product bell --device-id 7 --partition kws:64k --partition vww --slot-size 32k "
        "--one-slot --geometry STM32L4 --operators CONV_2D,SOFTMAX --arena 8k --runtime onert"
    )
    files = "--trust", tmp_path / "key.pub", "--builtin", V1
    with sim(tmp_path / "flash.bin", *options.split(), *files) as port:
        status = agent_json("status", "--port", port)
        assert_refused(agent("read", "--port", port, "-o", tmp_path / "x", "--partition", "kws"))
    assert (status["product"], status["device_id"], status["arena"]) == ("bell", "7", 8192)
    assert (status["key_ids"], status["accepts_unsigned"]) == ([key.public.id], False)
    assert (status["operators"], status["active"]) == (["CONV_2D", "SOFTMAX"], example(V1).sha256)
    partitions = [
        (p["name"], p["slots"], p["slot_size"], p["write_size"]) for p in status["partitions"]
    ]
    assert partitions == [("kws", 1, 65536 - 320, 8), ("vww", 1, 32768 - 320, 8)]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--geometry", "floppy"], "stm32l4"),
        (["--listen", "udp://x"], "pty"),
        (["--partition", "a", "--partition", "a"], "partition"),
        (["--product", "x" * 40], "product"),
        (["--slot-size", "4G"], "smaller"),
        (["--slot-size", "0"], "slot"),
        (["--trust", V1], "not a public key"),
    ],
)
def test_a_simulator_that_cannot_start_leaves_no_file(tmp_path, options, words):
    assert_refused(agent("sim", "--flash", tmp_path / "flash.bin", *options), words)
    assert not (tmp_path / "flash.bin").exists()


def test_the_simulators_help_names_every_flash_part():
    words = re.findall(r"[\w-]+", re.sub(r"-\n\W*", "-", agent("sim", "--help").stdout))
    assert set(GEOMETRIES) <= set(words)


def test_the_simulator_does_not_take_over_another_file(tmp_path):
    (tmp_path / "model.tflite").write_bytes(V1.read_bytes())
    assert_refused(agent("sim", "--flash", tmp_path / "model.tflite"), "a new file")
    assert (tmp_path / "model.tflite").read_bytes() == V1.read_bytes()


def test_the_simulator_runs_a_probe_in_a_real_runtime(tmp_path):
    need_module("tflite_micro")
    sample = np.random.default_rng(0).random(example(V1).model.inputs[0].shape, np.float32)
    probe = make_probe(V1.read_bytes(), [sample], tolerance=0)
    good = pack(V1.read_bytes(), probe=probe)
    (tmp_path / "good.blob").write_bytes(good.data)
    (tmp_path / "bad.blob").write_bytes(pack(V2.read_bytes(), probe=probe).data)
    with sim(tmp_path / "flash.bin") as port:
        patient = "--port", port, "--timeout", 100
        agent_json("flash", tmp_path / "good.blob", *patient)
        assert_refused(agent("flash", tmp_path / "bad.blob", *patient), "self-test")
        assert agent_json("status", *patient)["active"] == good.sha256


def test_ctrl_c_ends_with_one_line_and_the_next_run_resumes(tmp_path):
    device, blob = small_device(), noise(100_000)
    (tmp_path / "big.blob").write_bytes(blob.data)
    with serve_in_thread(device, "pty", LineSettings(baud=230400)) as port:
        with started("flash", tmp_path / "big.blob", "--port", port) as process:
            until(lambda: device.flash[20_000:20_016] == blob.data[20_000:20_016])
            process.send_signal(signal.SIGINT)
            out, err = process.communicate()
        assert (process.returncode, out, len(err.splitlines())) == (130, "", 1)
        assert agent_json("flash", tmp_path / "big.blob", "--port", port)["resumed_from"] > 4096
    assert device.model() == blob.data


def test_a_terminal_gets_a_progress_bar(tmp_path):
    (tmp_path / "big.blob").write_bytes(noise(20_000).data)
    ours, theirs = os.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    shown = b""
    with serve_in_thread(small_device(), line=LineSettings(baud=230400)) as port:
        arguments = "flash", tmp_path / "big.blob", "--port", port, "--json"
        with started(*arguments, stderr=theirs, env=environment) as process:
            os.close(theirs)
            with contextlib.suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
                while data := terminal.read(4096):
                    shown += data
            assert process.stdout.read().startswith("{")
    assert b"sending" in shown and b"kB" in shown


def test_watch_flashes_every_save_and_outlasts_a_bad_one(tmp_path):
    device, model = small_device(), tmp_path / "model.tflite"
    model.write_bytes(V1.read_bytes())
    with serve_in_thread(device) as port, started("flash", model, "-p", port, "--watch") as process:
        assert "full image" in process.stdout.readline()
        assert "Watching" in process.stderr.readline()
        model.write_bytes(b"half a file")
        assert "error:" in process.stderr.readline()
        model.write_bytes(V2.read_bytes())
        assert "delta" in process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
    assert device.model() == example(V2).data


def test_ports_lists_as_json():
    assert all("port" in row for row in agent_json("ports")["ports"])
    assert agent("ports").stdout
