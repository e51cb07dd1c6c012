import numpy as np
import pytest

from blobtool.blob import Blob, as_blob, derive
from tests.service.harness import Caller, refused
from tests.support import ROOT, corpus

BASE = as_blob((ROOT / "examples" / "digits-v1.circle").read_bytes())
BIAS = BASE.table[-1]
TRAINED, MODEL = "/v1/d/trained", "/v1/models/digits"


def trained(value, base=BASE, tensor=BIAS):
    return derive(base, {tensor: np.full(tensor.data.size // 4, value, "<f4").tobytes()}).data


def running(service, base=BASE, count=1):
    service.post(f"{MODEL}/versions", content=base.data)
    return service.fleet(count, partition={"active": base.sha256})


def test_children_are_kept_but_never_latest_and_a_merge_weighs_them(service):
    devices = running(service, count=3)
    uploads = [(devices[0], 50, 9), (devices[0], 1, 10), (devices[1], 2, 10), (devices[2], 9, 20)]
    for device, value, samples in uploads:
        query = {"base": BASE.sha256, "steps": 7, "samples": samples}
        device.api.post(TRAINED, content=trained(value), **query)
    children = service.get(f"{MODEL}/versions", origin="device")["items"]
    assert [(c["device"], c["steps"], c["parent"]) for c in children[:2]] == [
        ("d2", 7, BASE.sha256),
        ("d1", 7, BASE.sha256),
    ]
    assert service.get(MODEL)["latest"] == BASE.sha256 and devices[0].poll() is None
    dry = service.post("/v1/rollouts/dry-run", {"model": "digits", "version": "5"})
    assert "trained on the device d2" in dry["warnings"][0]
    for asked, value in ({}, 5.25), ({"method": "median", "children": ["2", "3", "4", "5"]}, 5.5):
        merged = service.post(f"{MODEL}/merges", {"base": "1"} | asked)
        data = Blob.parse(service.send("GET", f"/v1/blobs/{merged['sha256']}").content).data
        assert set(np.frombuffer(BIAS.data.of(data), "<f4")) == {value}
        assert (merged["origin"], service.get(MODEL)["latest"]) == ("merge", merged["sha256"])
    refused(service.send("POST", f"{MODEL}/merges", {"base": "2", "children": ["3"]}), 409, "child")
    refused(service.send("POST", f"{MODEL}/merges", {"base": "2"}), 409, "no device")


@pytest.mark.parametrize(
    "quota", [{"trained_versions_per_device": 2}, {"trained_bytes_per_model": 2 * len(BASE.data)}]
)
def test_quotas_hold_and_a_repeat_is_free(start, quota):
    service = start(**quota)
    (device,) = running(service)
    answers = [
        device.api.send("POST", TRAINED, content=trained(n), base=BASE.sha256) for n in (1, 2, 2, 3)
    ]
    assert [answer.status_code for answer in answers] == [201, 201, 200, 409]
    assert answers[-1].json()["error"]["code"] == "over_quota"
    assert len(service.context.store.listing()) == 3
    service.patch(f"{MODEL}/versions/2", {"retired": True})
    service.post("/v1/gc")
    assert device.api.post(TRAINED, content=trained(3), base=BASE.sha256)["number"] == 4


def test_bad_weights_and_foreign_bases_are_refused(start):
    service = start()
    (device,) = running(service)
    other = (ROOT / "examples" / "digits-int8-v1.tflite").read_bytes()
    for data in b"", b"junk", trained(np.nan), BASE.data, other:
        refused(device.api.send("POST", TRAINED, content=data, base=BASE.sha256), 422)
    stranger = service.device("stranger").api
    refused(stranger.send("POST", TRAINED, content=trained(1), base=BASE.sha256), 404, "not known")


def test_a_gateway_uploads_a_real_checkpoint(start):
    service, base = start(), as_blob(corpus("one/om_boston_housing.circle").read_bytes())
    (model,) = running(service, base)
    gateway = Caller(service.http, service.caller("gateway").token, device="g")
    gateway.post("/v1/gateway/devices", {"name": "g", "abilities": model.abilities()})
    checkpoint = corpus("one/gen_onert_boston_adam.ckpt")
    version = gateway.post(TRAINED, content=checkpoint.read_bytes(), base=base.sha256)
    child = Blob.parse(service.send("GET", f"/v1/blobs/{version['sha256']}").content)
    expected = as_blob(checkpoint.with_suffix(".circle").read_bytes())
    assert [t.data.of(child.data) for t in child.table] == [
        t.data.of(expected.data) for t in expected.table
    ]


def test_a_change_to_a_frozen_tensor_is_flagged(start):
    service, base = start(), as_blob(corpus("one/gen_plus_boston_last1.circle").read_bytes())
    (device,) = running(service, base)
    floats = [tensor for tensor in base.table if tensor.dtype == "float32"]
    free = next(tensor for tensor in floats if tensor.place in base.trainable)
    frozen = next(tensor for tensor in floats if tensor.place not in base.trainable)
    fair, unfair = (
        device.api.post(TRAINED, content=trained(1, base, tensor), base=base.sha256)
        for tensor in (free, frozen)
    )
    assert fair["warnings"] == [] and "frozen" in unfair["warnings"][0]
    assert frozen.name in unfair["warnings"][0]
    assert service.get(f"{MODEL}/compare/1/3")["warnings"] == unfair["warnings"]
    assert service.post(f"{MODEL}/versions", content=trained(2, base, frozen))["warnings"]
