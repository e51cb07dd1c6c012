from dataclasses import replace

import pytest

from blobtool.blob import load_blob, pack
from blobtool.check import IncompatibleError
from blobtool.gate import Outline, check_staging, choose_partition, decide
from blobtool.release import Abilities, Formats, Partition, needs_of, release_of
from tests.support import ROOT, corpus, corpus_names

V1, V2 = (load_blob(ROOT / f"examples/digits-int8-v{n}.tflite") for n in (1, 2))
FLOAT = load_blob(ROOT / "examples/digits-v2.tflite")


def device(partition=None, **fields):
    target = Partition(**{"name": "model", "slot_size": 4 << 20} | (partition or {}))
    return Abilities(product="bell", partitions=[target], **fields)


def codes(findings):
    return [finding.code for finding in findings]


def with_keys(blob, **keys):
    return pack(blob.data, keys=keys)


def test_a_fine_tune_gets_a_plan():
    plan = decide(V2, device({"slots": 1, "window": 4096}), running=V1).plan
    assert (plan.partition, plan.release.sha256, plan.profile.window) == ("model", V2.sha256, 4096)


FINE_TUNES = [f"pairs/*-{kind}" for kind in ("head", "last3", "full", "recal")]
FINE_TUNES += ["ethos-u/*-full-*", "formats/*-onnx-*", "formats/*-pte-*"]


@pytest.mark.parametrize("pair", corpus_names(*FINE_TUNES))
def test_every_fine_tune_of_the_corpus_passes(pair):
    old, new = (load_blob(next(corpus(pair).glob(f"{name}.*"))) for name in ("old", "new"))
    assert decide(new, device(accelerator="*"), running=old).blocking == ()


def test_inputs_and_outputs_are_compared_in_other_formats_too():
    old, new = (load_blob(corpus(f"formats/{n}-onnx-f32-head/new.onnx")) for n in ("kws", "resnet"))
    assert "input" in codes(decide(new, device(), running=old).blocking)


def test_other_inputs_and_outputs_need_force():
    refused = decide(FLOAT, device(), running=V1)
    assert (refused.plan, codes(refused.blocking)) == (None, ["input", "output"])
    with pytest.raises(IncompatibleError, match=r"input 0.*--force"):
        refused.raise_if_blocked()
    forced = decide(FLOAT, device(), running=V1, force=True)
    assert forced.plan
    assert forced.overridden == refused.blocking


def test_firmware_that_declares_the_new_interface_needs_no_force():
    assert decide(FLOAT, device({"io": needs_of(FLOAT).io.upper()}), running=V1).plan
    new = with_keys(FLOAT, interface="v2")
    assert decide(new, device({"interface": "v2"}), running=with_keys(V1, interface="v1")).plan


def test_a_declared_interface_does_not_excuse_stale_labels():
    pair, labels = corpus("pairs/kws-int8-grow"), {"labels.txt": b"a\n" * 12}
    old = pack((pair / "old.tflite").read_bytes(), attachments=labels)
    new = load_blob(pair / "new.tflite", old)
    assert codes(decide(new, device({"io": needs_of(new).io}), running=old).blocking) == ["labels"]


@pytest.mark.parametrize("stated", ["v1", "*"])
def test_an_interface_that_did_not_change_declares_nothing(stated):
    old, new = with_keys(V1, interface="v1"), with_keys(FLOAT, interface="v1")
    assert decide(new, device({"interface": stated}), running=old).plan is None


@pytest.mark.parametrize(
    ("abilities", "code"),
    [
        (device({"slot_size": 100}), "slot"),
        (device(operators=["ADD"]), "need"),
        (device(arena=1), "arena"),
        (device(formats=Formats(memory=1)), "codec"),
    ],
)
def test_force_is_no_use_where_the_device_refuses(abilities, code):
    decision = decide(V2, abilities, running=V1, force=True)
    assert (codes(decision.blocking), decision.can_be_forced) == ([code], False)


def test_keys_and_floors_count_once_there_is_a_release():
    abilities = device({"floor": 5}, key_ids=["ab" * 8])
    release = release_of(V2, "bell", "model", 4)
    assert decide(V2, abilities).plan
    assert codes(decide(V2, abilities, release=release).blocking) == ["unsigned"]
    signed = replace(release, key_id="ab" * 8)
    assert codes(decide(V2, abilities, release=signed).blocking) == ["sequence"]


def test_a_plain_model_does_not_replace_an_accelerated_one():
    vela = load_blob(corpus("ethos-u/kws-int8-full-u55-128/old.tflite"))
    plain = load_blob(corpus("pairs/kws-int8-head/new.tflite"))
    board = device(accelerator=needs_of(vela).accelerator)
    for running in vela, Outline(needs_of(vela)):
        assert codes(decide(plain, board, running=running).blocking) == ["accelerator"]
    assert codes(decide(plain, board).warnings) == ["accelerator"]
    assert decide(vela, board, running=plain).plan


def test_dropped_settings_are_named():
    [warning] = decide(V1, device(), running=with_keys(V1, threshold=0.8)).findings
    assert (warning.code, "threshold" in warning.message) == ("settings", True)


def test_a_model_that_is_known_only_in_outline():
    known = Outline(needs_of(V1), settings=())
    assert decide(V2, device(), running=known, inherit=True).findings == ()
    assert codes(decide(FLOAT, device(), running=known).blocking) == ["io"]
    with_settings = replace(known, settings=("keys",))
    assert codes(decide(V2, device(), running=with_settings, inherit=True).blocking) == ["settings"]
    unknown = decide(V2, device(), running=Outline(), inherit=True)
    assert (unknown.blocking, codes(unknown.warnings)) == ((), ["unchecked", "settings"])
    assert codes(decide(V2, device({"active": V1.sha256})).warnings) == ["unchecked"]


def test_one_slot_stages_the_body_of_a_patch():
    one = Partition(name="m", slot_size=9999, slots=1, staging_size=100, active=V1.sha256)
    assert check_staging(one, 100, V1.sha256) == []
    assert codes(check_staging(one, 101, None)) == ["staging"]
    destructive = one.model_copy(update={"destructive": True})
    assert codes(check_staging(destructive, 101, V1.sha256)) == ["staging"]
    assert codes(check_staging(destructive, 101, None)) == ["overwrite"]
    assert check_staging(one.model_copy(update={"builtin": V1.sha256}), 101, None) == []


@pytest.mark.parametrize(
    ("partitions", "running_in", "asked", "expected"),
    [
        (["model"], [], None, "model"),
        (["kws", "vision"], [], None, "vision"),
        (["a", "b"], ["b"], None, "b"),
        (["a", "b"], ["b"], "a", "a"),
        (["a", "b"], [], None, "ambiguous-partition"),
        (["a", "b"], ["a", "b"], None, "ambiguous-partition"),
        (["kws", "vision"], ["kws"], None, "ambiguous-partition"),
        (["a"], [], "b", "partition"),
    ],
)
def test_the_choice_of_partition(partitions, running_in, asked, expected):
    choice = choose_partition(partitions, "vision", running_in, asked)
    assert getattr(choice, "code", choice) == expected
