"""A release that a publisher uploads is checked, and can neither block nor widen anything."""

import random
from dataclasses import replace

import pytest
from sqlalchemy import text

from blobtool.release import PrivateKey, Release, SignatureError, release_of, sign
from service.core.schema import migrate
from service.core.settings import Settings
from service.registry.signatures import verify_alone
from service.startup import connect
from tests.service.harness import blob, refused, sha

KEY = PrivateKey.generate()
ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551


def signed(version, sequence, key=KEY, product="meter"):
    return sign(release_of(blob(version), product, "model", sequence), key)


def damaged(release):
    return replace(release, signature=release.signature[:-1] + bytes([release.signature[-1] ^ 1]))


def forged(key_id):
    return replace(signed(2, 2**32 - 1), key_id=key_id, signature=bytes(64))


def test_only_a_true_signature_passes_without_its_key():
    for sequence in range(20):
        verify_alone(signed(1, sequence, PrivateKey.generate()))
    good, chance = signed(1, 1), random.Random(1)
    edges = [0, 1, ORDER - 1, ORDER, ORDER + 1, 2**256 - 1]
    false = [r.to_bytes(32) + s.to_bytes(32) for r in edges for s in edges]
    for signature in false + [chance.randbytes(64) for _ in range(20)]:
        with pytest.raises(SignatureError):
            verify_alone(replace(good, signature=signature))
    for changed in replace(good, sequence=2), replace(good, key_id="0" * 16):
        with pytest.raises(SignatureError):
            verify_alone(changed)


def test_forged_and_damaged_releases_are_refused_under_default_settings(service):
    service.push(1, 2)
    for release in forged(service.get("/v1/signing-key")["key_id"]), damaged(signed(2, 1)):
        refused(service.send("POST", "/v1/releases", content=release.to_bytes()), 422, "signature")
    assert service.get("/v1/releases")["items"] == []


def test_false_releases_that_are_stored_already_stop_blocking(start, new_backend, tmp_path):
    (tmp_path / "own.pem").write_bytes((own := PrivateKey.generate()).to_pem())
    settings = new_backend() | {"signing_key": tmp_path / "own.pem"}
    context = connect(Settings(data=tmp_path / "data", **settings))
    with context.writing() as tx:
        migrate(tx.session.connection(), "0001")
        for release in forged(own.public.id), damaged(signed(2, 1)), signed(1, 5):
            tx.session.execute(
                text(
                    "INSERT INTO releases (product, partition, key_id, sequence, sha256, signed_by,"
                    " data, created_at) VALUES ('meter', 'model', :key_id, :sequence, :sha256,"
                    " 'publisher', :data, 0)"
                ),
                release.to_json() | {"data": release.to_bytes()},
            )
    context.close()
    service = start(**settings)
    assert [release["sequence"] for release in service.get("/v1/releases")["items"]] == [5]
    assert service.actions().count("release.discarded") == 2
    service.push(1, 2)
    service.post("/v1/releases", content=signed(2, 1).to_bytes())
    devices = service.device("ours"), service.device("theirs", key=KEY.public)
    service.roll_out()
    assert [(device.update()["sha256"], device.floor) for device in devices] == [(sha(2), 1)] * 2


def test_a_withdrawn_release_is_not_served_and_its_number_stays_taken(start, new_backend):
    service = start(signing="offline", **new_backend())
    service.push(1, 2)
    first = service.post("/v1/releases", content=signed(2, 1).to_bytes())
    device = service.device(key=KEY.public)
    service.roll_out()
    offer, path = device.poll(), f"/v1/releases/{first['id']}/withdraw"
    refused(service.caller("publisher").send("POST", path), 403)
    assert service.post(path)["withdrawn"]
    refused(device.api.send("GET", offer["url"]), 404)
    assert device.poll() is None
    refused(service.send("POST", "/v1/releases", content=signed(2, 1).to_bytes()), 409, "withdrawn")
    blocked = service.get("/v1/devices/d0")["partitions"][0]["blocked"]
    assert "number 1 was withdrawn" in blocked and "above 1," in blocked
    service.post("/v1/releases", content=signed(2, 2).to_bytes())
    service.tick()
    assert device.update() and device.floor == 2


def test_the_advice_for_a_retirement_goes_by_the_second_key_alone(start):
    service, spare = start(signing="offline"), PrivateKey.generate()
    first, second = KEY.public.id, spare.public.id
    service.push(1)
    service.post("/v1/releases", content=signed(1, 4).to_bytes())
    floors = {"floors": {first: 900, second: 3}}
    service.device(key=KEY.public, key_ids=[first, second], partition=floors)

    def refusals_after_uploading(sequence):
        order = Release("meter", "model", sequence, action="retire-key", retired_key=first)
        service.post("/v1/releases", content=sign(order, spare).to_bytes())
        plan = {"action": "retire-key", "key": first, "phases": [{"percent": 100}]}
        return service.post("/v1/rollouts/dry-run", plan)["incompatible"]

    (refusal,) = refusals_after_uploading(2)
    assert refusal["reason"] == (
        f"the sequence number 2 is below the device's floor of 3: sign the order with key {second} "
        "for the product meter, partition model, with a sequence number above 3, and upload it"
    )
    assert refusals_after_uploading(4) == []


def test_a_key_of_the_publishers_own_making_changes_nothing(service):
    service.push(1, 2)
    for release in signed(2, 2**32 - 1), signed(2, 1, product="rival"):
        service.post("/v1/releases", content=release.to_bytes())
    silent, rival = service.device("silent", key_ids=[]), service.device("r", product="rival")
    service.fleet(2)
    assert service.get(service.roll_out())["scope"].keys() == {"meter"}
    update = silent.api.send("GET", silent.poll()["url"]).content
    assert Release.parse(update).key_id == silent.key.id and rival.poll() is None


def test_a_late_build_of_an_old_version_is_no_way_back(service):
    service.push(1, label="old")
    service.push(2)
    service.push(3, label="old", variant="late")
    liar = service.device(runs=3)
    rollout = service.roll_out()
    liar.update()
    service.post(f"{rollout}/roll-back")
    assert liar.poll() is None


def test_a_careless_number_under_the_services_own_key_does_not_use_up_the_series(start, tmp_path):
    (tmp_path / "own.pem").write_bytes(KEY.to_pem())
    lax = start(signing_key=tmp_path / "own.pem", max_floor=2**32 - 2)
    lax.push(1, 2, 3)
    stored = lax.post("/v1/releases", content=signed(3, 2**32 - 2).to_bytes())
    service = start(signing_key=tmp_path / "own.pem")
    last = signed(3, 2**32 - 1).to_bytes()
    refused(service.send("POST", "/v1/releases", content=last), 422, "at most 1000000")
    service.post(f"/v1/releases/{stored['id']}/withdraw")
    device = service.device()
    service.roll_out()
    assert device.update() and device.floor == 1
