import gzip

import pytest

from blobtool.blob import as_blob, pack
from tests.service.harness import MODEL, blob, refused, sha

VERSIONS = "/v1/models/digits/versions"


def test_the_same_bytes_are_the_same_version_as_a_model_or_a_blob(service):
    first = service.send("POST", VERSIONS, content=MODEL, metric=["accuracy = 0.93"])
    again = service.send("POST", VERSIONS, content=as_blob(MODEL).data, label="v1", notes="ünï")
    assert (first.status_code, again.status_code) == (201, 200)
    assert again.json() == first.json() | {"label": "v1", "notes": "ünï"}
    assert (first.json()["sha256"], first.json()["metrics"]) == (sha(1), {"accuracy": 0.93})
    refused(service.send("POST", VERSIONS, content=MODEL, label="v2"), 409, "already version 1")
    assert service.get("/v1/models")["items"][0]["versions"] == 1


def test_versions_are_found_by_hash_label_and_number_and_come_in_pages(service):
    service.push(1)
    assert service.push(2, label="spring")["parent"] == sha(1)
    assert service.push(3, parent="1")["parent"] == sha(1)
    for ref in sha(2), sha(2)[:8].upper(), "spring", "2":
        assert service.get(f"{VERSIONS}/{ref}")["number"] == 2
    page = service.get(VERSIONS, limit=2)
    rest = service.get(VERSIONS, limit=2, after=page["next"])
    assert [item["number"] for item in page["items"] + rest["items"]] == [3, 2, 1]
    assert rest["next"] is None and len(service.get(VERSIONS, parent="1")["items"]) == 2
    assert service.get(f"{VERSIONS}/latest/manifest")["sha256"] == sha(3)
    refused(service.send("PATCH", f"{VERSIONS}/3", {"label": "spring"}), 409, "version 2")
    refused(service.send("PATCH", f"{VERSIONS}/3", {"label": "7"}), 422, "v7")
    refused(service.send("GET", f"{VERSIONS}/9"), 404, "no version 9")
    refused(service.send("GET", VERSIONS, after="x"), 422, "after")


def test_bad_uploads_leave_nothing(start):
    service = start(max_upload_bytes=50_000)
    for data in b"", b"not a model", MODEL[:2000], blob(1).data[:-9], gzip.compress(bytes(10**6)):
        refused(service.send("POST", VERSIONS, content=data), 422)
    for data in bytes(50_001), iter([bytes(30_000)] * 2):
        refused(service.send("POST", VERSIONS, content=data), 413, "50,000")
    for metric in "accuracy", "accuracy=nan", "=1":
        refused(service.send("POST", VERSIONS, content=MODEL, metric=metric), 422, "accuracy=0.93")
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    refused(service.send("POST", VERSIONS, content=MODEL, headers=form), 422, "--data-binary")
    assert service.get("/v1/models")["items"] == service.context.store.listing() == []


def test_a_model_inherits_the_keys_of_its_parent_and_losing_them_is_flagged(start):
    service = start()
    labelled = pack(MODEL, keys={"classes": "0123456789"})
    service.post(VERSIONS, content=labelled.data)
    assert service.post(VERSIONS, content=MODEL, parent="1")["sha256"] == labelled.sha256
    assert service.post(VERSIONS, content=MODEL)["sha256"] == labelled.sha256
    (warning,) = service.post(VERSIONS, content=MODEL, inherit=False)["warnings"]
    assert "classes" in warning


def test_comparing_names_the_layer_that_changed(service):
    service.push(1, 2)
    layers = service.get("/v1/models/digits/compare/1/latest")["comparison"]["layers"]
    assert len(layers) > 1 and sum(layer["status"] != "same" for layer in layers) == 1


@pytest.mark.parametrize(
    ("header", "status", "part"),
    [
        ("bytes=0-9", 206, slice(10)),
        ("bytes=100-", 206, slice(100, None)),
        ("bytes=-7", 206, slice(-7, None)),
        ("bytes=5-99999999", 206, slice(5, None)),
        ("bytes=9-5", 200, slice(None)),
        ("bytes=0-1,5-6", 200, slice(None)),
    ],
)
def test_ranges(start, header, status, part):
    service = start()
    service.push(1)
    answer = service.send("GET", f"/v1/blobs/{sha(1)}", headers={"Range": header})
    assert (answer.status_code, answer.content) == (status, blob(1).data[part])


def test_downloads_stream_and_honour_conditions(service, monkeypatch):
    monkeypatch.setattr("service.core.downloads._CHUNK", 4000)
    service.push(1)
    path, data = f"/v1/blobs/{sha(1)}", blob(1).data
    head = service.send("HEAD", path).headers
    assert (head["content-length"], head["etag"]) == (str(len(data)), f'"{sha(1)}"')
    assert service.send("GET", path, headers={"If-None-Match": head["etag"]}).status_code == 304
    stale = {"Range": "bytes=5-", "If-Range": '"other"'}
    assert service.send("GET", path, headers=stale).content == data
    past = service.send("GET", path, headers={"Range": f"bytes={len(data)}-"})
    refused(past, 416)
    assert past.headers["content-range"] == f"bytes */{len(data)}"
