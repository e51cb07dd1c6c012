"""A product that has an encryption key gets nothing in clear."""

import hashlib

import pytest

from blobtool.delta import apply
from blobtool.update import EncryptionKey, decrypt_update, split_update
from service.core.settings import Settings
from service.startup import connect
from service.upkeep.restoring import restore_backup
from service.upkeep.saving import save_backup
from tests.service.harness import Caller, blob, plan, refused, sha

KEY, NEXT = EncryptionKey.generate(), EncryptionKey.generate()
KEYS = "/v1/encryption-keys"


def add(service, key, product="meter"):
    return service.post(KEYS, {"product": product, "secret": key.secret.hex()})


def opened(device, offer, key):
    data = device.api.send("GET", offer["url"]).content
    assert (len(data), hashlib.sha256(data).hexdigest()) == (offer["size"], offer["digest"])
    return apply(device.model, split_update(decrypt_update(data, key))[1])


@pytest.fixture
def keyed(service):
    service.push(1, 2)
    add(service, KEY)
    return service


def test_each_device_gets_the_update_for_its_own_key_or_the_reason(keyed):
    add(keyed, NEXT)
    add(keyed, rivals := EncryptionKey.generate(), "rival")
    old = keyed.device("old", encryption_key_id=KEY.id)
    new = keyed.device("new", runs=None, encryption_key_id=NEXT.id)
    others = keyed.device("plain"), keyed.device("foreign", encryption_key_id=rivals.id)
    keyed.post("/v1/rollouts/dry-run", plan())
    keyed.run_jobs()
    dry = keyed.post("/v1/rollouts/dry-run", plan())
    reasons = {found["examples"][0]: found["reason"] for found in dry["incompatible"]}
    assert "it has no key" in reasons["plain"] and rivals.id in reasons["foreign"]
    assert "--product meter" in reasons["foreign"]
    keyed.roll_out()
    offers = old.poll(), new.poll()
    assert dry["bytes"] == sum(offer["size"] for offer in offers)
    assert opened(old, offers[0], KEY) == opened(new, offers[1], NEXT) == blob(2).data
    assert [device.poll() for device in others] == [None, None]


def test_a_range_is_read_from_the_store_without_encrypting_again(keyed, monkeypatch):
    first, second = keyed.fleet(2, runs=None, encryption_key_id=KEY.id)
    keyed.roll_out()
    offer = first.poll()
    monkeypatch.setattr("service.fleet.packages.encrypt_update", None)
    assert second.poll()["url"] == offer["url"]
    ranges = ({"Range": f"bytes={at}-{at + 999}"} for at in range(0, offer["size"], 1000))
    pieces = [second.api.send("GET", offer["url"], headers=wanted).content for wanted in ranges]
    assert len(pieces) > 3 and hashlib.sha256(b"".join(pieces)).hexdigest() == offer["digest"]


def test_adding_a_key_ends_plain_offers_and_removing_one_ends_its_own(service):
    service.push(1, 2)
    device = service.device()
    service.roll_out()
    plain = device.poll()
    add(service, KEY)
    refused(device.api.send("GET", plain["url"]), 404)
    assert device.poll() is None
    for key in KEY, NEXT:
        add(service, key)
        device.fixed["encryption_key_id"] = key.id
        device.send_status()
        service.tick()
        offer = device.poll()
        assert opened(device, offer, key) == blob(2).data
    service.delete(f"{KEYS}/{NEXT.id}", product="meter")
    refused(device.api.send("GET", offer["url"]), 404)
    refused(service.send("DELETE", f"{KEYS}/{KEY.id}", product="meter"), 409, "in clear")
    assert device.poll() is None
    service.post("/v1/gc")
    assert sum(file.key.startswith("updates/") for file in service.context.store.listing()) >= 1
    service.delete(f"{KEYS}/{KEY.id}", product="meter", allow_plain=True)
    assert service.get(KEYS)["items"] == []


def test_no_answer_holds_a_key(keyed):
    secret = KEY.secret.hex()
    mistyped = keyed.send("POST", KEYS, {"product": "meter", "secret": secret + "0"})
    answers = add(keyed, KEY), keyed.get(KEYS), keyed.get("/v1/audit"), mistyped.text
    assert KEY.id in str(answers[1]) and secret[:16] not in str(answers)


def test_a_backup_has_the_keys_and_a_lost_file_is_made_again(start, tmp_path):
    service = start()
    service.push(1, 2)
    add(service, KEY)
    device = service.device(encryption_key_id=KEY.id)
    service.roll_out()
    offer = device.poll()
    save_backup(service.context, tmp_path / "backup.zip")
    context = connect(Settings(data=tmp_path / "restored"))
    restore_backup(context, tmp_path / "backup.zip")
    context.store.delete(f"updates/{offer['digest']}")
    context.close()
    restored = start(data=tmp_path / "restored")
    restored.token = service.token
    device.service, device.api = restored, Caller(restored.http, device.api.token)
    restored.post("/v1/gc")
    restored.post("/v1/fleet/resume")
    assert device.poll()["url"] == offer["url"] and opened(device, offer, KEY) == blob(2).data
    assert device.active == sha(1)


def test_adding_a_key_says_whom_it_misses(service):
    service.device(encryption_key_id=KEY.id)
    assert "known are: meter" in add(service, KEY, "metre")["warnings"][0]
    assert "1 of 1 devices" in add(service, NEXT)["warnings"][0]
    assert add(service, KEY)["warnings"] == []
