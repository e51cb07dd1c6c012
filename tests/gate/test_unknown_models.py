"""What the gate can find out about a model is refused, and what it cannot is warned of."""

from pathlib import Path

import pytest

from blobtool.blob import as_blob, load_blob
from blobtool.gate import Outline, check_succession
from blobtool.release import needs_of
from blobtool.update import load_encryption_key
from device_agent.sim import PartitionSpec
from tests.device_agent.cli.cli_support import agent, agent_json
from tests.gate.test_commands import SIGN, blobtool, change_computer, done, take_case
from tests.gate.test_commands import attach as attach
from tests.gate.test_commands import desk as desk
from tests.gate.test_commands import port as port
from tests.support import assert_refused, corpus


@pytest.fixture
def labelled():
    Path("labels.txt").write_text("\n".join("abcdefghij"))
    Path("reversed.txt").write_text("\n".join("jihgfedcba"))
    done("pack v1.tflite --attach labels.txt --meta threshold=0.8 -o old.blob")
    done("pack v2.tflite --like old.blob -o good.blob")
    done("pack v2.tflite --attach labels.txt=reversed.txt -o reversed.blob")


@pytest.fixture
def secret():
    done("keygen --encryption -o secret")
    return load_encryption_key(Path("secret.key"))


def warnings(*arguments):
    return " ".join(agent_json("flash", *arguments)["warnings"])


def test_a_device_that_cannot_be_read_gets_warnings_of_labels_and_settings(attach, labelled):
    _, port = attach(allow_read=False)
    agent_json("flash", "old.blob", *port)
    change_computer()
    said = warnings("reversed.blob", *port)
    assert "labels could not be compared" in said and "--against" in said
    assert "drops what the device's has: keys." in said


@pytest.mark.parametrize("form", ["blob", "full image", "delta"])
def test_a_device_that_can_be_read_is_compared_with(attach, labelled, form):
    _, port = attach()
    agent_json("flash", "old.blob", *port)
    change_computer()
    suffix, base = "blob" if form == "blob" else "update", "--base old.blob" * (form == "delta")
    for name in "reversed", "good":
        done(f"export {name}.blob {base} --product sim --force -o {name}.update")
    assert_refused(agent("flash", f"reversed.{suffix}", *port, "--dry-run"), "changed order")
    said = warnings(f"good.{suffix}", *port)
    assert "unknown" not in said and "drops" not in said


def test_a_second_computer_sees_outputs_that_swapped_places(attach):
    take_case("port-order-renamed")
    _, port = attach()
    agent_json("flash", "old.tflite", *port)
    change_computer()
    assert_refused(agent("flash", "new.tflite", *port), "order")


def test_a_delta_that_cannot_be_opened_says_so(attach):
    _, port = attach(allow_read=False)
    agent_json("flash", "v1.tflite", *port)
    change_computer()
    done("export v2.tflite --base v1.tflite --product sim -o v2.update")
    assert "were not checked" in warnings("v2.update", *port)


def test_an_encrypted_update_is_checked_if_it_can_be_and_else_says_so(attach, labelled, secret):
    _, port = attach(encryption_key=secret)
    key = "--encrypt", "secret.key"
    agent_json("flash", "old.blob", *port, *key)
    done("export reversed.blob --product sim --encrypt secret.key -o r.update")
    assert_refused(agent("flash", "r.update", *port, *key), "changed order")
    said = warnings("r.update", *port, "--dry-run")
    assert "were not checked" in said and "--encrypt" in said
    agent_json("flash", "reversed.blob", *attach()[1])  # Now the cache has it.
    assert_refused(agent("flash", "r.update", *port), "changed order")


@pytest.mark.parametrize("is_known", [True, False])
def test_a_release_does_not_let_a_bare_model_drop_settings(attach, labelled, is_known):
    device, port = attach(allow_read=False)
    agent_json("flash", "old.blob", *port)
    if not is_known:
        change_computer()
    done(f"sign v2.tflite {SIGN} -o bare.release")
    assert_refused(agent("flash", "v2.tflite", *port, "--release", "bare.release"), "--like")
    done(f"sign v2.tflite --base old.blob {SIGN} -o good.release")
    agent_json("flash", "good.blob", *port, "--release", "good.release")
    assert as_blob(device.model()).keys == {"threshold": 0.8}


def test_a_model_for_another_accelerator_is_refused(port):
    old = corpus("ethos-u/kws-int8-last3-u55-128/old.tflite")
    new = corpus("ethos-u/kws-int8-full-u65-256/new.tflite")
    checked = blobtool(f"check {new} --against {old}")
    assert checked.returncode == 1 and "ethos-u65-256" in checked.stdout + checked.stderr
    assert_refused(blobtool(f"export {new} --base {old} --product sim -o u.update"), "u55-128")
    agent_json("flash", old, *port)
    assert_refused(agent("flash", new, *port), "u55-128", "u65-256", "--force")
    before, after = load_blob(old), load_blob(new)
    assert [f.code for f in check_succession(after, Outline(needs_of(before)))] == ["accelerator"]
    stated = check_succession(after, before, accelerator="ethos-u65-256")
    assert "accelerator" not in [finding.code for finding in stated]


def test_a_file_is_not_written_in_clear_when_encryption_is_asked_for(secret):
    done("export v1.tflite --product sim --encrypt secret.key -o v1.update")
    for file in "v1.tflite", "v1.update":
        result = agent("flash", file, "-p", "file:m.tflite", "--encrypt", "secret.key")
        assert_refused(result, "no encryption key")
    assert not Path("m.tflite").exists()


@pytest.mark.parametrize("output", ["out.h", "out.hpp", "out.h --format tflite-micro"])
def test_headers_go_through_the_gate(output):
    Path("labels.txt").write_text("\n".join("abcdefghi"))
    done("pack v1.tflite --attach labels.txt -o nine.blob")
    assert_refused(blobtool(f"export nine.blob -o {output}"), "9 labels", "--force")
    assert "9 labels" in done(f"export nine.blob -o {output} --force").stderr
    take_case("not-a-number")
    assert_refused(blobtool(f"export model.tflite -o {output}"), "NaN", "--force")


def test_an_option_is_named_in_each_of_its_spellings():
    assert "--base" in blobtool("export v2.tflite --base v1.tflite -o x.h").stderr


def test_an_unsigned_encrypted_update_is_verified_and_applied(secret):
    made = done("export v2.tflite --base v1.tflite --product sim --encrypt secret.key -o e.update")
    assert f"encrypted for key {secret.id}" in made.stdout and "signing key" in made.stderr
    said = done("verify e.update --decrypt secret.key --base v1.tflite").stdout
    assert "not signed" in said and "gives that blob" in said
    assert_refused(blobtool("verify e.update"), "--decrypt")
    assert_refused(blobtool("verify e.update --key k.pub"), "not signed")
    assert_refused(blobtool("apply v1.tflite e.update -o x.blob"), "--decrypt")
    done("apply v1.tflite e.update --decrypt secret.key -o x.blob")
    assert load_blob("x.blob") == load_blob("v2.tflite")
    done(f"sign v2.tflite {SIGN} -o v2.release")
    assert blobtool("verify v2.release --blob v2.tflite").returncode == 2
    assert_refused(blobtool("apply v1.tflite v2.release -o x.blob"), "holds no model")


def test_one_slot_has_no_spare_and_names_its_window(attach, secret):
    device, port = attach(partitions=(PartitionSpec(slots=1),), encryption_key=secret)
    for name in "v2", "v1":
        agent_json("flash", f"{name}.tflite", *port, "--encrypt", "secret.key")
    [partition] = agent_json("status", *port)["partitions"]
    assert partition["spare"] is None
    done("export v2.tflite --base v1.tflite --product sim --encrypt secret.key -o e.update")
    assert_refused(agent("flash", "e.update", *port), f"--window {partition['window']}")
    assert device.model() == load_blob("v1.tflite").data


def test_each_refusal_is_followed_by_its_own_advice(attach, labelled):
    _, port = attach(allow_read=False)
    agent_json("flash", "old.blob", *port)
    change_computer()
    said = agent("flash", "float.tflite", *port).stderr
    assert said.index("differ") < said.index("declares") < said.index("keys") < said.index("--like")


def test_a_probe_that_does_not_fit_names_the_change_of_input(port):
    take_case("cold-cache-drops-settings")
    done("pack old.tflite --probe probe.npy -o old.blob")
    agent_json("flash", "old.blob", *port)
    assert_refused(agent("flash", "float.tflite", *port), "int8 values", "64 float32 values")


def test_inspect_explains_a_compressed_tensor():
    assert "varints" in done(f"inspect {corpus('formats/kws-onnx-qdq-head/old.onnx')}").stdout
    assert "compressed" not in done("inspect v1.tflite").stdout
