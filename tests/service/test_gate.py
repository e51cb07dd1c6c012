"""Rollouts and pins send no model that is known to answer wrongly, unless they are forced."""

import pytest

from blobtool.blob import load_blob, pack
from blobtool.release import needs_of
from tests.service.harness import blob, plan, refused, sha
from tests.support import ROOT, corpus

FLOAT = load_blob(ROOT / "examples/digits-v2.tflite")


@pytest.fixture
def service(start):
    return start()


def push(service, data, model="digits", **query):
    return service.post(f"/v1/models/{model}/versions", content=data, **query)["sha256"]


def running(service, model, name="d0", **options):
    device = service.device(name, runs=None, **options)
    device.model = model.data
    device.send_status()
    return device


def roll_out(service, version, **more):
    rollout = service.post("/v1/rollouts", plan() | {"version": version} | more)
    service.tick()
    return service.get(f"/v1/rollouts/{rollout['id']}")


def obstacles(service, version, **more):
    report = service.post("/v1/rollouts/dry-run", plan() | {"version": version} | more)
    return [(found["code"], found["can_be_forced"]) for found in report["incompatible"]]


def test_other_inputs_go_only_to_firmware_that_declares_them(service):
    service.push(1)
    push(service, FLOAT.data)
    plain = service.device("plain")
    rebuilt = service.device("rebuilt", partition={"io": needs_of(FLOAT).io})
    assert obstacles(service, FLOAT.sha256) == [("input", True)]
    assert roll_out(service, FLOAT.sha256)["progress"]["incompatible"] == 1
    assert (plain.update(), rebuilt.update()["sha256"]) == (None, FLOAT.sha256)


def test_force_sends_them_and_is_audited(service):
    service.push(1)
    push(service, FLOAT.data)
    pinned, other = service.fleet(2)
    pin = {"model": "digits", "version": FLOAT.sha256}
    refused(service.send("PUT", "/v1/devices/d0/pin", pin), 409, "input 0")
    service.put("/v1/devices/d0/pin", pin | {"force": True})
    roll_out(service, FLOAT.sha256, force=True)
    assert pinned.update()["sha256"] == other.update()["sha256"] == FLOAT.sha256
    forced = [e["action"] for e in service.get("/v1/audit")["items"] if e["detail"].get("force")]
    assert len(forced) == 2


def test_thirteen_classes_do_not_go_out_under_twelve_labels(service):
    pair = corpus("pairs/kws-int8-grow")
    labels = {"labels.txt": "\n".join("abcdefghijkl").encode()}
    old = pack((pair / "old.tflite").read_bytes(), attachments=labels)
    push(service, old.data)
    new = push(service, load_blob(pair / "new.tflite", old).data)
    device = running(service, old)
    assert obstacles(service, new) == [("labels", True)]
    refused(service.send("PUT", "/v1/devices/d0/pin", {"model": "digits"}), 409, "12 labels")
    assert device.poll() is None


def test_weights_that_are_not_numbers_do_not_go_out(service):
    version = push(service, corpus("../cases/not-a-number/model.tflite").read_bytes())
    service.device(runs=None)
    assert obstacles(service, version) == [("not-a-number", True)]


def test_a_plain_model_does_not_replace_a_vela_build(service):
    vela = load_blob(corpus("ethos-u/kws-int8-full-u55-128/old.tflite"))
    push(service, vela.data)
    plain = push(service, corpus("pairs/kws-int8-full/new.tflite").read_bytes())
    running(service, vela, accelerator="ethos-u55-128")
    assert obstacles(service, plain) == [("accelerator", True)]


@pytest.mark.parametrize(
    ("holds", "expected"),
    [
        ({"kws": None, "vision": None}, "vision"),
        ({"a": None, "b": sha(1)}, "b"),
        ({"a": None, "b": None}, None),
    ],
)
def test_a_model_goes_where_it_runs_or_where_its_name_says(service, holds, expected):
    for number in 1, 2:
        push(service, blob(number).data, "vision")
    partitions = [{"name": n, "slot_size": 1 << 20, "active": held} for n, held in holds.items()]
    device = service.device(runs=None, partitions=partitions)
    if expected is None:
        assert obstacles(service, sha(2), model="vision") == [("ambiguous-partition", False)]
        return
    report = service.post("/v1/rollouts/dry-run", plan(model="vision"))
    assert report["partitions"] == {expected: 1}
    roll_out(service, sha(2), model="vision")
    assert device.poll()["partition"] == expected


def test_a_misspelt_tag_to_exclude_is_refused(service):
    service.push(1, 2)
    service.device(tags=["hospital"])
    response = service.send("POST", "/v1/rollouts", plan(target={"exclude_tags": ["hosptial"]}))
    assert not response.is_success
    assert "hosptial" in response.text
