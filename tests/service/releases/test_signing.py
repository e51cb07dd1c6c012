import pytest

from blobtool.errors import BlobtoolError
from blobtool.release import PrivateKey, release_of, sign
from tests.service.harness import blob, refused, sha

KEY = PrivateKey.generate()


def signed(version, sequence, key=KEY):
    return sign(release_of(blob(version), "meter", "model", sequence), key).to_bytes()


def test_a_service_without_a_key_ships_what_publishers_sign_ahead(start, new_backend, tmp_path):
    (tmp_path / "publisher.pub").write_bytes(KEY.public.to_pem())
    service = start(
        signing="offline", publisher_keys=str(tmp_path / "publisher.pub"), **new_backend()
    )
    service.push(1, 2)
    assert not list(tmp_path.rglob("*.pem"))
    refused(service.send("GET", "/v1/signing-key"), 404, "offline")
    device, rollout = service.device(key=KEY.public), service.roll_out()
    assert device.poll() is None
    assert "no release" in service.get("/v1/devices/d0")["partitions"][0]["blocked"]
    for data in signed(1, 1), signed(2, 2), signed(2, 2):
        service.post("/v1/releases", content=data)
    for data, status, words in [
        (signed(1, 2), 409, "another blob"),
        (signed(3, 5), 404, "Push it"),
        (signed(2, 9, PrivateKey.generate()), 422, "trusted key"),
        (signed(2, 9) + b"\0", 422, "alone"),
        (release_of(blob(2), "meter", "model", 9).to_bytes(), 422, "not signed"),
    ]:
        refused(service.send("POST", "/v1/releases", content=data), status, words)
    assert device.update()["sha256"] == sha(2)
    service.post(f"{rollout}/roll-back")
    assert device.poll() is None
    assert "floor of 2" in service.get("/v1/devices/d0")["partitions"][0]["blocked"]
    service.post("/v1/releases", content=signed(1, 3))
    assert device.update()["sha256"] == sha(1) and device.floor == 3


def test_a_device_that_trusts_another_key_or_claims_a_huge_floor_is_refused(start):
    service = start()
    service.push(1, 2)
    service.device("foreign", key=KEY.public)
    service.device("huge", partition={"floors": {}, "floor": 2**32 - 2})
    for name, words in ("foreign", "trusts key"), ("huge", "floor"):
        refused(service.send("PUT", f"/v1/devices/{name}/pin", {"model": "digits"}), 409, words)


def test_a_lost_key_is_never_replaced_quietly(start, tmp_path):
    first = start().get("/v1/signing-key")
    assert (tmp_path / "data" / "signing.pub").read_text() == first["public_key"]
    (tmp_path / "data" / "signing.pem").unlink()
    with pytest.raises(BlobtoolError, match=first["key_id"]):
        start()
    (tmp_path / "new.pem").write_bytes(KEY.to_pem())
    assert start(signing_key=tmp_path / "new.pem").get("/v1/signing-key")["key_id"] == KEY.public.id
