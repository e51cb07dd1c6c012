"""One version with a build for each kind of board."""

from functools import cache

import pytest

from blobtool.blob import as_blob, pack
from blobtool.delta import read_header
from tests.service.harness import MODEL, Caller, Device, blob, refused, sha, update_all
from tests.support import ROOT, corpus

VERSIONS = "/v1/models/digits/versions"
NPU = "ethos-u55-128"


@cache
def kws(variant, age):
    """The small build is the plain one without the file that makes the main one large."""
    if variant == "npu":
        return as_blob(corpus(f"ethos-u/kws-int8-full-u55-128/{age}.tflite"))
    notes = {"notes.txt": bytes(20_000)} if variant is None else {}
    return pack(corpus(f"pairs/kws-int8-full/{age}.tflite").read_bytes(), attachments=notes)


def push(service, data, label, variant=None, **more):
    named = {"variant": variant} if variant else {}
    return service.post(VERSIONS, content=data, label=label, **named, **more)


def board(service, name, variant):
    abilities = {"accelerator": NPU if variant == "npu" else None}
    slot = {"slot_size": len(kws("small", "new").data) + 4096} if variant == "small" else {}
    device = service.device(name, runs=None, partition=slot, **abilities)
    device.model = kws(variant, "old").data
    device.send_status()
    return device


@pytest.fixture
def mixed(service):
    for label, age in ("1.0", "old"), ("2.0", "new"):
        for variant in "small", None, "npu":
            push(service, kws(variant, age).data, label, variant)
    kinds = "npu", None, "small"
    return {kind: [board(service, f"{kind}{n}", kind) for n in range(6)] for kind in kinds}


def running(boards):
    return {kind: {device.active for device in devices} for kind, devices in boards.items()}


def test_one_rollout_gives_each_board_its_best_build_and_takes_it_back(service, mixed):
    plan = {"model": "digits", "version": "2.0", "phases": [{"percent": 100}]}
    dry = service.post("/v1/rollouts/dry-run", plan)
    assert {(s["variant"], s["sha256"], s["devices"]) for s in dry["sources"]} == {
        (kind, kws(kind, "old").sha256, 6) for kind in mixed
    }
    assert dry["incompatible"] == dry["no_way_back"] == []
    rollout = f"/v1/rollouts/{service.post('/v1/rollouts', plan)['id']}"
    everyone = [device for devices in mixed.values() for device in devices]
    service.run_jobs()
    assert service.get(f"{VERSIONS}/fleet")["label"] == "1.0"
    refused(service.send("PATCH", f"{VERSIONS}/{kws('npu', 'new').sha256}", {"retired": True}), 409)
    assert update_all(everyone) == everyone
    assert running(mixed) == {kind: {kws(kind, "new").sha256} for kind in mixed}
    assert service.get(f"{VERSIONS}/fleet", variant="npu")["sha256"] == kws("npu", "new").sha256
    service.post(f"{rollout}/roll-back")
    update_all(everyone)
    assert running(mixed) == {kind: {kws(kind, "old").sha256} for kind in mixed}
    refused(service.send("POST", "/v1/rollouts", {"model": "digits"}), 409, "rolled back")


@pytest.mark.parametrize(("npu_after", "state"), [(2, "running"), (4, "halted")])
def test_guards_compare_each_build_with_its_own_kind(service, mixed, npu_after, state):
    """Twice as slow on the NPU is still far quicker than the fleet's mean."""
    halt = {"metrics": [{"name": "ms", "better": "lower"}]}
    phases = [{"percent": 50, "soak_seconds": 1000}, {"percent": 100}]
    plan = {"model": "digits", "phases": phases, "halt": halt}
    rollout = f"/v1/rollouts/{service.post('/v1/rollouts', plan)['id']}"
    service.run_jobs()
    for kind, devices in mixed.items():
        update_all(devices[:3])
        for number, device in enumerate(devices):
            ms = 50 if kind != "npu" else npu_after if number < 3 else 2
            device.api.post("/v1/d/readings", {"sha256": device.active, "metrics": {"ms": ms}})
    service.tick()
    found = service.get(rollout)
    assert (found["state"], found["progress"]["confirmed"]) == (state, 9)


def test_builds_share_a_number_a_label_and_a_page(service):
    first = push(service, blob(1).data, "1.0", "small")
    assert service.get(f"{VERSIONS}/latest") == first
    main = push(service, blob(2).data, "1.0")
    assert (main["number"], main["variant"], main["parent"]) == (1, None, sha(1))
    assert service.get(f"{VERSIONS}/latest") == service.get(f"{VERSIONS}/1.0") == main
    assert push(service, blob(3).data, "2.0")["parent"] == sha(2)
    assert push(service, blob(4).data, "2.0", "small")["parent"] == sha(1)
    assert push(service, blob(5).data, "3.0", "small", parent="1.0")["parent"] == sha(1)
    assert push(service, blob(4).data, "2.0", "small")["number"] == 2
    assert service.get("/v1/models/digits")["versions"] == 3
    page = service.get(VERSIONS, limit=2)
    rest = service.get(VERSIONS, after=page["next"])["items"]
    assert [v["sha256"] for v in page["items"] + rest] == [sha(n) for n in (5, 3, 4, 2, 1)]
    service.patch(f"{VERSIONS}/1", {"label": "first"})
    assert service.get(f"{VERSIONS}/first", variant="small")["sha256"] == sha(1)
    refused(service.send("GET", f"{VERSIONS}/2", variant="npu"), 404, "the main one, small")
    refused(service.send("GET", f"{VERSIONS}/fleet"), 404, "no device runs")
    for number, query, status in [
        (6, {"label": "2.0", "variant": "small"}, 409),
        (6, {"label": "2.0"}, 409),
        (6, {"variant": "small"}, 422),
        (6, {"label": "fleet"}, 422),
        (3, {"label": "2.0", "variant": "npu"}, 409),
    ]:
        refused(service.send("POST", VERSIONS, content=blob(number).data, **query), status)


def test_a_version_is_retired_and_collected_whole(service):
    for number, label, variant in (1, "a", None), (2, "a", "small"), (3, "b", None), (4, "b", "x"):
        push(service, blob(number).data, label, variant)
    service.device(runs=2)
    for label in "ab":
        service.patch(f"{VERSIONS}/{label}", {"retired": True})
    late = service.send("POST", VERSIONS, content=blob(5).data, label="a", variant="late")
    refused(late, 409, "retired")
    garbage = service.post("/v1/gc")
    assert ({*garbage["versions"]}, {*garbage["kept"]}) == ({sha(3), sha(4)}, {sha(1), sha(2)})


def test_a_build_whose_keys_differ_from_its_siblings_is_flagged(start):
    service = start()
    push(service, pack(MODEL, keys={"threshold": 0.5}).data, "1.0")
    other = (ROOT / "examples" / "digits-v1.tflite").read_bytes()
    assert push(service, other, "1.0", "float")["warnings"] == []
    flagged = push(service, pack(other, keys={"threshold": 0.7}).data, "1.0", "odd")
    assert "other build: threshold" in flagged["warnings"][0]


def test_a_delta_is_in_codec_2_only_on_request(start):
    service = start()
    old, new = (push(service, kws("npu", age).data, age)["sha256"] for age in ("old", "new"))
    for query, codec in ({}, 1), ({"codec": 2}, 2):
        assert service.send("GET", f"/v1/deltas/{old}/{new}", **query).status_code == 202
        service.run_jobs()
        patch = service.send("GET", f"/v1/deltas/{old}/{new}", **query).content
        assert read_header(patch).codec == codec


@pytest.mark.parametrize("partition", [None, "model"])
@pytest.mark.parametrize("is_late", [False, True])
def test_an_early_pin_takes_the_best_build_that_there_was(service, partition, is_late):
    for variant in [None] if is_late else [None, "npu"]:
        push(service, kws(variant, "new").data, "2.0", variant)
    service.post("/v1/devices", {"name": "early"})
    service.put("/v1/devices/early/pin", {"model": "digits", "partition": partition})
    push(service, kws("npu", "new").data, "2.0", "npu")
    api = Caller(service.http, service.post("/v1/devices/early/token")["token"])
    device = Device(service, api, "early", runs=None, accelerator=NPU)
    device.send_status()
    assert device.update()["sha256"] == kws(None if is_late else "npu", "new").sha256


def test_another_model_is_no_build_and_a_first_version_has_no_parent(service):
    refused(service.send("POST", VERSIONS, content=MODEL, parent="fleet"), 404, "out --parent")
    push(service, MODEL, "1.0")
    other = kws("npu", "new").data
    refused(service.send("POST", VERSIONS, content=other, label="1.0", variant="npu"), 409, "[10]")
