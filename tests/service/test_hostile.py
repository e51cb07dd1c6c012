"""A device, a gateway and a publisher do their worst, each with its own token and the API alone.

Version 2 of `digits` is rolled out to the meters. The liars know every hash, product and partition,
and must get nothing else signed or served. The honest devices must still get their update.
"""

import random
from dataclasses import replace

import pytest

from blobtool.release import PrivateKey, Release, release_of, sign
from blobtool.update import EncryptionKey, encryption_key_id
from tests.service.harness import Caller, blob, plan, sha, update_all

UNRELEASED, OTHER_MODEL, PLANTED = 3, 7, 8
HASHES = [None, *map(sha, (1, 2, UNRELEASED, OTHER_MODEL, PLANTED))]
SECRET = EncryptionKey.generate()


class Liar:
    """Says anything about itself, and keeps every update that it can fetch."""

    def __init__(self, service, api, key_id, seed):
        self.service, self.api, self.key_id = service, api, key_id
        self.chance, self.loot, self.attempts = random.Random(seed), [], [1]

    def status(self, product=None):
        pick = self.chance.choice
        floor = pick([0, 0, 0, 1, 2, 2**32 - 2])
        failure = {"sha256": sha(2), "code": 1}
        place = {"name": pick(["model"] * 4 + ["vision", "boot"]), "slot_size": 1 << 20}
        place |= {"active": pick(HASHES), "floors": {self.key_id: floor}, "slots": pick([1, 2])}
        place |= {"staging_size": 1 << 20, "window": 4096, "destructive": True}
        place |= pick([{}, {"updating": True}, {"last_failure": failure}, {"trial": sha(2)}])
        abilities = {"product": product or pick(["meter"] * 5 + ["camera"]), "partitions": [place]}
        abilities |= {"key_ids": pick([[self.key_id], []]), "accepts_unsigned": pick([True, False])}
        return {"abilities": abilities | {"encryption_key_id": pick([SECRET.id] * 3 + [None])}}

    def act(self):
        pick, send = self.chance.choice, self.api.send
        state = pick(["downloading", "trial", "confirmed", "failed", "reverted"])
        report = {"attempt": pick(self.attempts[-2:]), "state": state, "code": pick([None, 1, 20])}
        answers = [send("POST", "/v1/d/report", report), send("PUT", "/v1/d/status", self.status())]
        for query in {}, {}, {"active": pick(HASHES) or "none"}:
            answers.append(poll := send("GET", "/v1/d/poll", **query))
            if poll.is_success and (offer := poll.json()["update"]):
                self.attempts.append(offer["attempt"])
                self.loot.append(send("GET", offer["url"]).content)
            self.service.run_jobs()
        assert all(answer.status_code < 500 for answer in answers)


def misuse_uploads(publisher, key_id):
    own = PrivateKey.generate()
    publisher.post(
        "/v1/models/digits/versions", content=blob(PLANTED).data, label="1.0", variant="x"
    )
    for version in 1, 2, PLANTED, OTHER_MODEL:
        for product, partition in ("meter", "model"), ("meter", "boot"), ("camera", "vision"):
            release = sign(release_of(blob(version), product, partition, 2**32 - version), own)
            forged = replace(release, key_id=key_id)
            for upload in release, forged, replace(forged, signature=bytes(64)):
                answer = publisher.send("POST", "/v1/releases", content=upload.to_bytes())
                assert answer.status_code < 500 and (upload is release or answer.is_client_error)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.long
def test_liars_get_only_what_was_rolled_out_to_them(start, seed):
    service = start(device_rate=0, token_rate=0)
    service.push(1, label="1.0")
    service.push(2, UNRELEASED)
    service.post("/v1/models/vision/versions", content=blob(OTHER_MODEL).data)
    service.post("/v1/encryption-keys", {"product": "meter", "secret": SECRET.secret.hex()})
    key_id = service.get("/v1/signing-key")["key_id"]
    honest = service.fleet(8, encryption_key_id=SECRET.id)
    camera = service.device("camera", None, product="camera", partition={"name": "vision"})
    service.put("/v1/devices/camera/pin", {"model": "vision"})
    cameras_update = camera.poll()["url"]

    publisher, factory = service.caller("publisher"), service.caller("enrolment")
    gateway, liars = service.caller("gateway", "hall"), []
    misuse_uploads(publisher, key_id)
    for number, product in enumerate(["meter", "camera"]):
        token = factory.post("/v1/enrol", {"name": f"liar-{product}"})["token"]
        behind = Caller(service.http, gateway.token, device=f"behind-{product}")
        pair = [
            Liar(service, api, key_id, f"{seed}{number}{api.query}")
            for api in (Caller(service.http, token), behind)
        ]
        pair[0].api.put("/v1/d/status", pair[0].status(product))
        gateway.post("/v1/gateway/devices", pair[1].status(product) | {"name": f"behind-{product}"})
        liars += pair

    never_halts = dict.fromkeys(["failed_percent", "reverted_percent", "silent_percent"], 100)
    service.post("/v1/rollouts", plan(2, halt=never_halts))
    for _ in range(25):
        for liar in liars:
            liar.act()
        service.tick(1)

    for caller in gateway, liars[0].api:
        for path in cameras_update, f"/v1/blobs/{sha(2)}", f"/v1/deltas/none/{sha(2)}":
            assert caller.send("GET", path).status_code in (403, 404)
        assert caller.send("GET", "/v1/d/poll", device="camera").status_code in (403, 404)
    takeover = liars[1].status("camera") | {"name": "camera"}
    assert gateway.send("POST", "/v1/gateway/devices", takeover).status_code == 409
    assert publisher.send("POST", "/v1/rollouts", plan(PLANTED)).status_code == 403

    assert liars[0].loot and liars[1].loot and not (liars[2].loot or liars[3].loot)
    loot = [(Release.parse(data), encryption_key_id(data)) for liar in liars for data in liar.loot]
    assert {(r.product, r.partition, key) for r, key in loot} == {("meter", "model", SECRET.id)}
    # A board whose one slot was overwritten may get its old version again, but only under a number
    # that no updated device accepts.
    first = min(release.sequence for release, _ in loot if release.sha256 == sha(2))
    releases = service.get("/v1/releases", limit=1000)["items"]
    signed = [r for r in releases if r["signed_by"] == "service" and r["product"] == "meter"]
    for release in [*signed, *(release.to_json() for release, _ in loot)]:
        is_restored = release["sha256"] == sha(1) and release["sequence"] < first
        assert release["sha256"] == sha(2) or is_restored, release
    assert len(update_all(honest, "downloading")) == len(honest)
    assert {device.poll()["sha256"] for device in honest} == {sha(2)}


def test_no_delta_gives_away_what_only_another_product_was_sent(start):
    service = start()
    service.push(1, 2, 3)
    for version in 1, 3:
        camera = service.device(f"camera{version}", None, product="camera")
        service.pin(camera, version)
        assert camera.update()
    honest, liar = service.device("honest", runs=1), service.device("liar", runs=3)
    service.roll_out(2, products=["meter"])
    assert (honest.poll()["kind"], liar.poll()["kind"]) == ("delta", "full")
