import itertools

import pytest

from blobtool.update import describe_status
from tests.service.harness import Caller, Device, blob, refused, sha


@pytest.fixture
def offered(service):
    """A device on version 1 that has been offered version 2."""
    service.push(1, 2)
    device = service.device()
    service.pin(device, 2)
    return device, device.poll()


def partition(service, name="d0"):
    return service.get(f"/v1/devices/{name}")["partitions"][0]


def test_a_gateway_brings_an_empty_device_to_each_version_assigned(service):
    service.push(1, 2)
    gateway = service.caller("gateway", "lab", tags=["lab"])
    device = Device(service, Caller(service.http, gateway.token, device="d0"), "d0", runs=None)
    for _ in range(2):
        gateway.post("/v1/gateway/devices", {"name": "d0", "abilities": device.abilities()})
    assert device.poll() is None
    service.pin(device, 1)
    full = device.update()
    service.pin(device, 2)
    delta = device.update()
    assert device.model == blob(2).data and device.poll() is None
    assert device.history() == [("pin", "full", "confirmed"), ("pin", "delta", "confirmed")]
    assert delta["size"] < full["size"] / 4
    fleet = service.get("/v1/fleet")
    assert (fleet["bytes_sent"], fleet["versions"][0]["number"]) == (
        full["size"] + delta["size"],
        2,
    )
    assert service.get("/v1/devices/d0")["tags"] == ["lab"]


def test_an_offer_and_its_bytes_stay_the_same_and_can_be_resumed(offered):
    device, offer = offered
    assert device.poll() == offer and len(offer["url"]) < 32
    whole = device.api.send("GET", offer["url"]).content
    ranges = [{"Range": f"bytes={at}-{at + 59}"} for at in range(0, len(whole), 60)]
    assert (
        b"".join(device.api.send("GET", offer["url"], headers=r).content for r in ranges) == whole
    )


def test_a_device_sees_only_what_is_meant_for_it(service, offered):
    _, offer = offered
    other, gateway = service.device("other").api, service.caller("gateway")
    refused(other.send("GET", offer["url"]), 404)
    refused(gateway.send("GET", offer["url"]), 404)
    refused(other.send("GET", "/v1/d/poll", device="d0"), 403)
    refused(gateway.send("GET", "/v1/d/poll", device="d0"), 404)
    refused(
        other.send("POST", "/v1/d/report", {"attempt": offer["attempt"], "state": "failed"}), 404
    )
    takeover = {"name": "d0", "abilities": offered[0].abilities()}
    refused(gateway.send("POST", "/v1/gateway/devices", takeover), 409)


def test_reports_in_any_order_and_number_end_alike(service):
    service.push(1, 2)
    for number, order in enumerate(itertools.permutations(["downloading", "trial", "confirmed"])):
        device = service.device(f"d{number}")
        service.pin(device, 2)
        offer = device.poll()
        for state in order * 2:
            device.report(offer, state)
        state = partition(service, device.name)
        assert (state["active"], state["trial"]) == (sha(2), None)
        assert device.history() == [("pin", "delta", "confirmed")]


def test_a_late_report_does_not_undo_a_later_update(service, offered):
    device, first = offered
    device.install(first)
    device.send_status()
    service.push(3)
    service.pin(device, 3)
    device.update()
    for state in "trial", "confirmed", "failed":
        device.report(first, state)
    assert partition(service)["active"] == sha(3) and device.poll() is None


def test_a_failed_delta_is_followed_by_the_full_image_once(service, offered):
    device, offer = offered
    device.report(offer, "failed", code=-3)
    assert partition(service)["last_attempt"]["state"] == "retrying"
    assert partition(service)["last_attempt"]["error"] == describe_status(-3)
    assert device.update("failed")["kind"] == "full"
    assert device.poll() is None
    assert [item["name"] for item in service.get("/v1/devices", health="failing")["items"]] == [
        "d0"
    ]
    service.pin(device, 2)
    assert device.update()["kind"] == "delta"
    assert service.get("/v1/fleet")["failing"] == 0


def test_an_unknown_version_gets_the_full_image(service):
    service.push(2)
    device = service.device(runs=9)
    service.pin(device, 2)
    assert device.update()["kind"] == "full"


def test_a_status_stands_in_for_lost_reports(service, offered):
    device, _ = offered
    device.send_status(trial=sha(2))
    assert partition(service)["trial"] == sha(2) and device.poll() is None
    device.send_status(last_failure={"code": 1, "message": "self-test failed", "sha256": sha(2)})
    assert device.history() == [("pin", "delta", "reverted")] and device.poll() is None
    assert partition(service)["last_attempt"]["error"] == "self-test failed"


def test_falling_back_after_confirming_is_a_revert_that_a_late_copy_cannot_hide(service, offered):
    device, offer = offered
    device.report(offer, "confirmed")
    for _ in range(2):
        again = device.api.get("/v1/d/poll", active=sha(1))["update"]
        device.report(again, "confirmed")
    assert device.api.get("/v1/d/poll", active=sha(1))["update"] is None
    device.report(offer, "confirmed")
    assert partition(service)["active"] == sha(1)
    assert device.history()[-1] == ("pin", None, "reverted")


def test_a_device_that_was_wiped_gets_its_model_again(service):
    service.push(2)
    device = service.device(runs=None)
    service.roll_out()
    for _ in range(2):
        assert device.update()["kind"] == "full"
        device.model, device.floor = None, 0
        device.send_status()


def test_a_change_at_the_bench_replaces_the_offer(service, offered):
    device, _ = offered
    device.model, device.floor = blob(7).data, 40
    device.send_status()
    device.update()
    assert device.floor == 41
    assert device.history() == [
        ("pin", "delta", "cancelled"),
        ("outside", None, "confirmed"),
        ("pin", "full", "confirmed"),
    ]


def test_one_slot_gets_its_own_profile_and_nothing_that_it_cannot_stage(service):
    service.push(1, 2)
    slot = {"slots": 1, "window": 4096}
    roomy = service.device("roomy", partition=slot | {"staging_size": 4096})
    tight = service.device("tight", partition=slot | {"staging_size": 16})
    brave = service.device("brave", partition=slot | {"staging_size": 16, "destructive": True})
    for device in roomy, tight, brave:
        service.pin(device, 2)
    assert roomy.update()["kind"] == "delta"
    assert tight.update() is None and "stage 16" in partition(service, "tight")["blocked"]
    offer = brave.poll()
    service.delete("/v1/devices/brave/pin")
    brave.send_status(active=None, updating=True)
    assert offer["kind"] == "full" and brave.poll() == offer


def test_partitions_update_one_after_the_other(service):
    service.push(1, 2)
    places = [{"name": name, "slot_size": 1 << 20, "active": sha(1)} for name in ("kws", "vad")]
    device = service.device(partitions=places)
    for name in "vad", "kws":
        service.put("/v1/devices/d0/pin", {"model": "digits", "partition": name})
    for name in "kws", "vad":
        offer = device.poll()
        assert offer["partition"] == name
        device.report(offer, "confirmed")
    assert device.poll() is None


def test_enrolment_counts_uses_and_can_be_repeated_only_with_its_secret(service):
    door = service.caller("enrolment", uses=2, tags=["batch-7"])
    asked = {"name": "a", "secret": "s" * 32}
    token = door.post("/v1/enrol", asked)["token"]
    assert door.post("/v1/enrol", asked)["token"] == token
    refused(door.send("POST", "/v1/enrol", {"name": "a"}), 409, "already")
    door.post("/v1/enrol", {"name": "b"})
    refused(door.send("POST", "/v1/enrol", {"name": "c"}), 403, "enrolled all")
    assert [(d["name"], d["tags"]) for d in service.get("/v1/devices")["items"]] == [
        ("a", ["batch-7"]),
        ("b", ["batch-7"]),
    ]
    refused(Caller(service.http, token).send("GET", "/v1/d/poll"), 409, "status")


def test_a_pin_waits_for_a_device_that_has_not_reported(service):
    service.push(1)
    service.post("/v1/devices", {"name": "d0", "tags": ["early"]})
    service.put("/v1/devices/d0/pin", {"model": "digits"})
    token = service.caller("enrolment").post("/v1/enrol", {"name": "d0"})["token"]
    device = Device(service, Caller(service.http, token), "d0", runs=None)
    device.send_status()
    assert device.update()["sha256"] == sha(1)


def test_revoking_takes_effect_on_the_next_poll(service):
    device, door = service.device(), service.caller("enrolment")
    assert device.poll() is device.poll() is None
    service.post("/v1/devices/d0/revoke")
    refused(device.api.send("GET", "/v1/d/poll"), 401)
    refused(door.send("POST", "/v1/enrol", {"name": "d0"}), 403, "revoked")
    service.post("/v1/devices/d0/reinstate")
    assert door.post("/v1/enrol", {"name": "d0"})["device"] == "d0"


def test_idle_polls_open_no_transaction_and_are_still_noted(service, monkeypatch):
    service.push(1, 2)
    device, gateway = service.device(), service.caller("gateway", expires_in_seconds=100_000)
    gateway.post("/v1/gateway/devices", {"name": "g", "abilities": device.abilities()})
    service.post(f"{service.roll_out()}/pause")
    device.poll()
    service.now += 90_000
    assert service.get("/v1/fleet")["silent"] == 2
    with monkeypatch.context() as patch:
        patch.setattr(service.context, "writing", None)
        assert device.api.get("/v1/d/poll", active=sha(1))["poll_after"] == 60
        assert gateway.get("/v1/d/poll", device="g")["update"] is None
    service.context.presence.flush()
    assert service.get("/v1/fleet")["silent"] == 0
    service.now += 90_000
    refused(gateway.send("GET", "/v1/d/poll", device="g"), 401, "expired")


def test_the_public_url_is_in_offers(start):
    service = start(public_url="https://fleet.example/models/")
    service.push(1, 2)
    device = service.device()
    service.pin(device, 2)
    assert device.poll()["url"].startswith("https://fleet.example/models/v1/d/u/")
