"""Tokens that are limited to models or products, or that need another's approval."""

import re

import pytest

from blobtool.release import PrivateKey, Release, release_of, sign
from tests.service.harness import Caller, Device, blob, plan, refused, sha

KEY = PrivateKey.generate()
SECRET_MODEL, SECRET_DEVICE, SECRET_PRODUCT = "vision", "camera-1", "spycam"


@pytest.fixture
def shared(service):
    """Two teams. The second has rollout 1, and version 7 as `vision` on the device camera-1."""
    service.push(1, 2)
    for number in 6, 7:
        service.post(f"/v1/models/{SECRET_MODEL}/versions", content=blob(number).data)
    service.device("meter-1")
    camera = service.device(SECRET_DEVICE, runs=6, product=SECRET_PRODUCT)
    target = {"attributes": {"product": SECRET_PRODUCT}}
    service.roll_out(7, model=SECRET_MODEL, target=target)
    assert camera.update()
    service.post("/v1/encryption-keys", {"product": SECRET_PRODUCT, "secret": "1" * 64})
    return service


def test_no_route_shows_or_changes_what_is_another_teams(shared):
    ours = shared.caller("operator", models=["digits"], products=["meter"])
    names = {"id": 1, "sha256": sha(7), "base": "none", "result": sha(7), "ref": 1, "old": 1}
    before, tried = shared.actions(), 0
    for template, methods in shared.app.openapi()["paths"].items():
        name = SECRET_DEVICE if "/devices" in template else SECRET_MODEL
        path = template.format(name=name, new=2, **names)
        for method in methods:
            body = {"model": "digits"} if path.endswith("/pin") else {}
            body = {"base": "1"} if path.endswith("/merges") else body
            answer = ours.send(method.upper(), path, body)
            if path != template or method != "get":
                assert 400 <= answer.status_code < 500, (method, path)
            else:
                tried += answer.is_success
                secrets = f"{SECRET_MODEL}|{SECRET_DEVICE}|{SECRET_PRODUCT}|{sha(7)}"
                assert not re.search(secrets, answer.text) or path == "/openapi.json", path
    assert tried >= 8 and shared.actions() == before
    refused(ours.send("GET", f"/v1/deltas/{sha(7)}/{sha(1)}"), 404)
    assert ours.get("/v1/fleet")["devices"] == 1 and ours.get("/v1/fleet")["bytes_sent"] == 0


def test_a_limited_operator_ships_its_own_model_to_its_own_product(shared):
    ours = shared.caller("operator", models=["digits"], products=["meter"])
    dry = ours.post("/v1/rollouts/dry-run", plan())
    assert (dry["target"], dry["products"], dry["incompatible"]) == (1, ["meter"], [])
    rollout = ours.post("/v1/rollouts", plan())
    assert [found["id"] for found in ours.get("/v1/rollouts")["items"]] == [rollout["id"]]
    ours.post(f"/v1/rollouts/{rollout['id']}/pause")
    ours.put("/v1/devices/meter-1/pin", {"model": "digits"})
    ours.delete("/v1/devices/meter-1/pin")
    for wanted in (
        plan(products=[SECRET_PRODUCT]),
        plan(target={"attributes": {"product": SECRET_PRODUCT}}),
        plan(7, model=SECRET_MODEL),
        {"model": "digits", "action": "clear"},
    ):
        for path in "/v1/rollouts", "/v1/rollouts/dry-run":
            refused(ours.send("POST", path, wanted), 403, "limited")
    refused(ours.send("PUT", "/v1/devices/meter-1/pin", {"model": SECRET_MODEL}), 403)


def test_a_limit_to_models_leaves_devices_and_other_pins_alone(shared):
    ours, device = shared.caller("operator", models=["digits"]), f"/v1/devices/{SECRET_DEVICE}"
    shared.put(f"{device}/pin", {"model": SECRET_MODEL})
    assert len(ours.get("/v1/devices")["items"]) == 2
    assert SECRET_MODEL not in str(ours.get("/v1/fleet"))
    for method, path, body in [
        ("POST", f"{device}/token", None),
        ("PATCH", device, {"gateway": "mine"}),
        ("DELETE", f"{device}/pin", None),
        ("PUT", f"{device}/pin", {"model": "digits"}),
        ("POST", "/v1/devices", {"name": "new"}),
    ]:
        refused(ours.send(method, path, body), 403, "limited to the model digits")


def test_a_limit_to_products_holds_for_devices_and_releases(shared):
    ours, theirs = shared.caller("operator", products=["meter"]), {"product": SECRET_PRODUCT}
    ours.post("/v1/devices", {"name": "new", "attributes": {"product": "meter"}})
    refused(ours.send("POST", "/v1/devices", {"name": "other", "attributes": theirs}), 403)
    refused(ours.send("PATCH", "/v1/devices/meter-1", {"attributes": theirs}), 403)
    refused(ours.send("POST", "/v1/devices.csv", content=b"name\ncamera-1\n"), 403)
    assert [device["name"] for device in ours.get("/v1/devices")["items"]] == ["meter-1", "new"]
    publisher = shared.caller("publisher", models=["digits"], products=["meter"])
    for release, status in [
        (release_of(blob(2), "meter", "model", 1), 201),
        (release_of(blob(2), SECRET_PRODUCT, "model", 1), 403),
        (release_of(blob(7), "meter", "model", 2), 404),
        (Release("meter", "model", 3, action="clear"), 403),
    ]:
        answer = publisher.send("POST", "/v1/releases", content=sign(release, KEY).to_bytes())
        assert answer.status_code == status


def test_an_enrolment_or_gateway_token_fixes_its_devices_product(shared):
    shared.post("/v1/devices", {"name": "listed", "attributes": {"product": SECRET_PRODUCT}})
    factory = shared.caller("enrolment", products=["meter"])
    refused(factory.send("POST", "/v1/enrol", {"name": "listed"}), 403)
    api = Caller(shared.http, factory.post("/v1/enrol", {"name": "fresh"})["token"])
    honest = {"abilities": Device(shared, api, "fresh").abilities()}
    lie = {"abilities": honest["abilities"] | {"product": SECRET_PRODUCT}}
    refused(api.send("PUT", "/v1/d/status", lie), 403)
    api.put("/v1/d/status", honest)
    shared.caller("gateway", "hall").post("/v1/gateway/devices", lie | {"name": "camera-2"})
    hall = shared.caller("gateway", "hall", products=["meter"])
    refused(hall.send("POST", "/v1/gateway/devices", lie | {"name": "behind"}), 403)
    refused(hall.send("PUT", "/v1/d/status", lie, device="camera-2"), 403)
    hall.post("/v1/gateway/devices", honest | {"name": "behind"})


def test_a_rollout_waits_for_another_tokens_approval(service):
    service.push(1, 2, 3)
    device = service.device()
    alice, bob = (service.caller("operator", name, needs_approval=True) for name in ("al", "bo"))
    assert service.caller("publisher").post("/v1/rollouts/dry-run", plan())["eligible"] == 1
    rollout = f"/v1/rollouts/{alice.post('/v1/rollouts', plan())['id']}"
    for action in "pause", "resume", "retry":
        alice.post(f"{rollout}/{action}")
    service.tick()
    assert device.poll() is None
    for untrusted in alice, bob:
        refused(untrusted.send("POST", f"{rollout}/approve"), 403, "cannot approve")
    refused(alice.send("PUT", "/v1/devices/d0/pin", {"model": "digits"}), 403, "approval")
    service.caller("operator").post(f"{rollout}/approve")
    assert device.update()["sha256"] == sha(2)
    refused(alice.send("POST", f"{rollout}/roll-back", {"to": "3"}), 403, "approval")
    alice.post(f"{rollout}/roll-back")
    assert device.update()["sha256"] == sha(1)


@pytest.mark.parametrize(
    "wanted",
    [
        {"role": "admin", "models": ["digits"]},
        {"role": "gateway", "models": ["digits"]},
        {"role": "enrolment", "products": ["a", "b"]},
        {"role": "publisher", "needs_approval": True},
    ],
)
def test_a_limit_that_could_not_hold_is_refused(start, wanted):
    refused(start().send("POST", "/v1/tokens", {"name": "x"} | wanted), 422)


def test_a_limit_follows_a_renamed_model(start):
    service = start()
    service.push(1)
    ours = service.caller("publisher", models=["digits"])
    refused(ours.send("PATCH", "/v1/models/digits", {"name": "numbers"}), 403)
    service.patch("/v1/models/digits", {"name": "numbers"})
    assert ours.get("/v1/models/numbers")["versions"] == 1
