from service.core.store import blob_key
from tests.service.harness import blob, plan, refused, sha


def retire(service, *numbers):
    for number in numbers:
        service.patch(f"/v1/models/digits/versions/{number}", {"retired": True})


def test_only_retired_versions_that_no_device_needs_go(service):
    service.push(1, 2, 3, 4, 5)
    device, pinned = service.device(), service.device("pinned", runs=2)
    service.pin(device, 2)
    old_offer = device.update()
    service.pin(pinned, 3)
    retire(service, 1, 2, 3, 4)
    refused(service.send("POST", "/v1/rollouts", plan(4)), 409, "retired")
    service.context.store.put(blob_key("0" * 64), b"left by a crash")
    dry = service.post("/v1/gc", dry_run=True)
    assert service.send("GET", f"/v1/blobs/{sha(1)}").content == blob(1).data
    done = service.post("/v1/gc")
    assert done == dry | {"dry_run": False}
    assert set(done["versions"]) == {sha(1), sha(4)} and (done["deltas"], done["files"]) == (1, 4)
    assert done["kept"] == {sha(2): "a device runs it", sha(3): "a device is pinned to it"}
    assert {f.key for f in service.context.store.listing()} == {blob_key(sha(n)) for n in (2, 3, 5)}
    refused(device.api.send("GET", old_offer["url"]), 404)
    assert pinned.update()["kind"] == "delta"
    assert service.push(1)["number"] == 6


def test_a_rollout_keeps_its_version_and_its_way_back_until_it_completes(service):
    service.push(1, 2)
    device = service.device()
    service.roll_out()
    device.update()
    retire(service, 1)
    refused(
        service.send("PATCH", "/v1/models/digits/versions/2", {"retired": True}), 409, "rollout 1"
    )
    assert service.post("/v1/gc")["kept"] == {sha(1): "it is a rollout's way back"}
    service.tick()
    assert service.post("/v1/gc")["versions"] == [sha(1)]
    retire(service, 2)
    assert service.device("late").poll() is None


def test_a_blob_that_another_model_has_stays(service):
    service.push(1)
    service.post("/v1/models/other/versions", content=blob(1).data)
    retire(service, 1)
    assert service.post("/v1/gc")["files"] == 0
    assert service.send("GET", f"/v1/blobs/{sha(1)}").content == blob(1).data


def test_a_patch_that_was_lost_from_the_store_is_made_again(service):
    service.push(1, 2)
    device = service.device()
    service.pin(device, 2)
    offer = device.poll()
    (patch,) = (file.key for file in service.context.store.listing() if "patches" in file.key)
    service.context.store.delete(patch)
    refused(device.api.send("GET", offer["url"]), 503, patch)
    assert service.post("/v1/gc")["deltas"] == 1
    assert device.update()["kind"] == "delta"
