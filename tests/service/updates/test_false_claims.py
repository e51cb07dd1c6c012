"""What a device says about itself must not be able to harm other devices."""

import pytest

from tests.service.harness import blob, plan, refused, sha, update_all

ONE_SLOT = {"slots": 1, "window": 4096, "staging_size": 4096}


@pytest.fixture
def service(service):
    service.push(1, 2)
    return service


def signed(service):
    releases = reversed(service.get("/v1/releases")["items"])
    return [(release["sha256"], release["sequence"]) for release in releases]


def blocked(service, device):
    return service.get(f"/v1/devices/{device.name}")["partitions"][0]["blocked"]


def lose_model(device):
    offer, device.model = device.poll(), None
    device.report(offer, "reverted")
    device.send_status(last_failure={"code": 1, "sha256": offer["sha256"]})


def claiming_its_own_weights(service, **options):
    device = service.device(**options)
    assert device.api.post("/v1/d/trained", content=blob(7).data, base=sha(1))["sha256"] == sha(7)
    device.model = blob(7).data
    device.send_status()
    return device


def test_its_own_weights_are_not_signed_as_the_model_that_it_lost(service):
    device = claiming_its_own_weights(service, partition=ONE_SLOT)
    service.roll_out()
    lose_model(device)
    assert device.poll() is None and signed(service) == [(sha(2), 1)]


def test_its_own_weights_are_a_way_back_only_once_an_operator_has_shipped_them(service):
    device = claiming_its_own_weights(service)
    rollout = service.roll_out()
    device.update()
    service.post(f"{rollout}/roll-back")
    assert device.poll() is None and "never released" in blocked(service, device)
    assert signed(service) == [(sha(2), 1)]
    service.pin(device, 7)
    assert device.update()["sha256"] == sha(7)
    service.delete("/v1/devices/d0/pin")
    rollout = service.roll_out()
    device.update()
    service.post(f"{rollout}/roll-back")
    assert device.update()["sha256"] == sha(7)


def test_a_retired_version_is_not_signed_again_but_its_release_still_serves(service):
    honest = service.device("honest", runs=None, partition=ONE_SLOT)
    service.roll_out(1)
    honest.update()
    service.tick()
    service.patch("/v1/models/digits/versions/1", {"retired": True})
    service.roll_out(2)
    liar = service.device("liar", partition=ONE_SLOT)
    liar.floor = 2
    liar.send_status()
    lose_model(liar)
    lose_model(honest)
    assert liar.poll() is None and honest.update()["sha256"] == sha(1)
    assert signed(service) == [(sha(1), 1), (sha(2), 3)]


def test_only_an_operator_changes_its_product(service):
    device = service.device()
    as_lock = {"abilities": device.abilities() | {"product": "lock"}}
    refused(device.api.send("PUT", "/v1/d/status", as_lock), 403, "product=lock")
    service.patch("/v1/devices/d0", {"attributes": {"product": "lock"}})
    refused(device.api.send("PUT", "/v1/d/status", {"abilities": device.abilities()}), 403)
    device.api.put("/v1/d/status", as_lock)
    service.device("other")
    service.device("liar", product="safe")
    dry = service.post("/v1/rollouts/dry-run", plan(products=["lock", "meter"]))
    assert dry["products"] == ["lock", "meter"] and dry["eligible"] == 2
    assert (dry["target"], dry["incompatible"]) == (2, [])
    unnamed = service.post("/v1/rollouts/dry-run", plan())
    assert [group["code"] for group in unnamed["incompatible"]] == ["product"] * 2


def test_a_high_floor_uses_up_no_numbers_until_an_operator_believes_it(service, start):
    honest, liar = service.fleet(2)
    liar.floor = 2**31
    liar.send_status()
    service.roll_out()
    assert update_all([liar, honest]) == [honest] and honest.floor == 1
    assert "BLOB_SERVICE_MAX_FLOOR" in blocked(service, liar)
    liar.api.http = start(max_floor=2**31, **service.settings).http
    assert liar.update() and liar.floor == 2**31 + 1


def test_odd_abilities_cost_no_patches_and_stop_no_count(service):
    able = [service.device(f"a{n}", formats={"memory": 5000 + n, "codec": 1 + n}) for n in range(3)]
    unable = [
        service.device("small", formats={"memory": 10}),
        service.device("window", partition=ONE_SLOT | {"window": 3}),
        service.device("nameless", product=""),
        service.device("long", product="é" * 255),
        service.device("operators", runtime="tflite-micro", operators=["", "\n", "é:"]),
    ]
    rollout = service.roll_out()
    assert update_all(unable + able) == able
    service.tick()
    assert service.get(rollout)["state"] == "completed"
    assert service.get(rollout)["progress"]["incompatible"] == len(unable)
    states = [
        line for line in service.send("GET", "/metrics").text.split("\n") if "deltas{" in line
    ]
    assert [line for line in states if not line.endswith(" 0.0")] == [
        'blob_deltas{state="ready"} 1.0'
    ]


@pytest.mark.parametrize(
    ("true", "false", "state"), [(0.9, -1e30, "running"), (0.5, 1e30, "halted")]
)
def test_one_reading_neither_halts_a_rollout_nor_hides_a_worse_model(service, true, false, state):
    devices, guard = service.fleet(6), {"name": "confidence", "better": "higher"}
    phases = [{"percent": 50, "soak_seconds": 600}, 100]
    rollout = service.roll_out(phases=phases, halt={"metrics": [guard]})
    assert update_all(devices) == devices[:3]
    for device, value in zip(devices, [false, true, true, 0.9, 0.9, -false], strict=True):
        readings = {"sha256": device.active, "metrics": {"confidence": value}}
        device.api.post("/v1/d/readings", readings)
    service.tick()
    seen = service.get(rollout)
    (metric,) = seen["progress"]["metrics"]
    assert (seen["state"], *list(metric.values())[:5]) == (state, "confidence", true, 3, 0.9, 3)


def test_a_copy_of_another_models_blob_does_not_point_to_its_partition(service):
    service.post("/v1/models/wake/versions", content=blob(5).data)
    device = service.device()
    place = device.abilities()["partitions"][0]
    both = [place, place | {"name": "word", "active": sha(5)}]
    device.api.put("/v1/d/status", {"abilities": device.abilities() | {"partitions": both}})
    service.push(5)
    assert service.post("/v1/rollouts/dry-run", plan())["partitions"] == {"model": 1}
    service.roll_out(5, partition="word")
    assert service.post("/v1/rollouts/dry-run", plan())["eligible"] == 0


def test_a_vouched_product_does_not_join_a_rollout_that_was_not_meant_for_it(service):
    lock = service.device("lock", product="lock", tags=["a"])
    service.patch("/v1/devices/lock", {"attributes": {"product": "lock"}})
    meters = service.fleet(2, tags=["a"])
    service.roll_out()
    assert update_all([lock, *meters]) == meters
    for target in {}, {"tags": ["a"]}:
        assert service.post("/v1/rollouts/dry-run", plan(1, target=target))["products"] == ["meter"]
