import re

import pytest

from tests.service.harness import Caller, refused

ROLES = "viewer", "publisher", "operator", "admin", "gateway", "enrolment", "device"
ADMIN = {"admin"}
OPERATOR = ADMIN | {"operator"}
PUBLISHER = OPERATOR | {"publisher"}
VIEWER = PUBLISHER | {"viewer"}
OPEN = "/healthz", "/readyz"

# Written apart from the routes' own declarations. The first match counts.
POLICY = [
    (r"GET /v1/whoami", set(ROLES)),
    (r"POST /v1/d/bin/enrol", {"enrolment"}),
    (r"POST /v1/d/bin/.*", {"device"}),
    (r"\w+ /v1/d/.*", {"device", "gateway"}),
    (r"POST /v1/enrol", {"enrolment"}),
    (r"POST /v1/gateway/devices", {"gateway"}),
    (r"\w+ /v1/(tokens|audit|webhooks|gc).*", ADMIN),
    (r"DELETE /v1/models/[^/]+", ADMIN),
    (r"(GET|HEAD) .*", VIEWER),
    (r"\w+ /v1/encryption-keys.*", ADMIN),
    (r"POST /v1/releases/99/withdraw", OPERATOR),
    (r"POST /v1/rollouts/dry-run", PUBLISHER),
    (r"\w+ /v1/(models|releases).*", PUBLISHER),
    (r"\w+ /v1/(devices|rollouts|fleet).*", OPERATOR),
]


def routes(service):
    listed = [
        (method.upper(), re.sub(r"\{\w+\}", "99", path))
        for path, methods in service.app.openapi()["paths"].items()
        for method in methods
        if path not in OPEN
    ]
    downloads = [path for _, path in listed if re.match("/v1/(blobs|deltas|d/u)/", path)]
    return listed + [("HEAD", path) for path in downloads]


def test_every_route_with_every_role(service):
    callers = {role: service.caller(role) for role in ROLES[:-1]} | {"device": service.device().api}
    assert len(routes(service)) > 50
    for method, path in routes(service):
        allowed = next(roles for rule, roles in POLICY if re.fullmatch(rule, f"{method} {path}"))
        for role, caller in callers.items():
            status = caller.send(method, path, content=b"{").status_code
            assert status < 500 and status != 401, (role, method, path)
            assert (status != 403) == (role in allowed), (role, method, path)


@pytest.mark.parametrize("header", [None, "Bearer bt_wrong", "Bearer bd_wrong", "Basic eDp5"])
def test_the_token_is_checked_before_anything_else(start, header):
    service, headers = start(), {"Authorization": header} if header else {}
    for method, path in [*routes(service), ("GET", "/v1/nothing"), ("PUT", "/v1/models")]:
        answer = service.http.request(method, path, headers=headers, content=b"{")
        assert (answer.status_code, answer.headers["www-authenticate"]) == (401, "Bearer"), path
    for path in *OPEN, "/openapi.json":
        assert service.http.get(path).status_code == 200


def test_tokens_are_stored_hashed_and_end_when_told(start, tmp_path):
    service = start()
    viewer, brief = service.caller("viewer"), service.caller("viewer", expires_in_seconds=5)
    assert (
        viewer.get("/v1/whoami") == brief.get("/v1/whoami") == {"name": "someone", "role": "viewer"}
    )
    stored = b"".join(path.read_bytes() for path in (tmp_path / "data").glob("service.db*"))
    assert b"someone" in stored and viewer.token.encode() not in stored
    service.delete("/v1/tokens/2")
    service.now += 5
    refused(viewer.send("GET", "/v1/models"), 401, "revoked")
    refused(brief.send("GET", "/v1/models"), 401, "expired")
    refused(service.send("DELETE", "/v1/tokens/1"), 409, "last admin")
    assert service.actions() == ["token.issued"] * 3 + ["token.revoked"]


def test_rates_are_limited_for_each_token_but_not_for_admins(start):
    service = start(token_rate=0.5, device_rate=0.5)
    device, other = service.device().api, service.caller("viewer")
    for caller, path in (service.caller("viewer"), "/v1/models"), (device, "/v1/d/poll"):
        service.now += 100
        answers = [caller.send("GET", path) for _ in range(6)]
        assert [answer.status_code for answer in answers] == [200] * 5 + [429]
        assert answers[-1].headers["retry-after"] and other.get("/v1/models")
        service.now += 2
        assert caller.get(path)
        service.now -= 3600
        assert [caller.send("GET", path).status_code for _ in range(6)] == [200] * 5 + [429]
    assert all(service.get("/v1/models") for _ in range(10))


def test_every_error_has_the_one_shape(start, monkeypatch):
    service = start()
    refused(service.send("GET", "/v1/nothing"), 404, "/openapi.json")
    refused(service.send("GET", "/v1/models/"), 404)
    refused(service.send("PUT", "/v1/models"), 405)
    refused(service.send("POST", "/v1/devices", content=b"{"), 422, "not JSON")
    refused(service.send("POST", "/v1/devices", content=b"[" * 100_000), 400)
    refused(service.send("POST", "/v1/devices", content=b'{"name": "\\ud800"}'), 422, "name")
    refused(service.send("POST", "/v1/devices", content=bytes(300_000)), 413)
    refused(service.send("GET", "/v1/devices/a%00b"), 422, "name")
    refused(service.send("GET", "/v1/models/my model"), 422, "use letters")
    assert service.post("/v1/devices", content=b'{"name": "as curl -d sends it"}')
    monkeypatch.setattr("service.registry.versions.list_models", None)
    refused(service.send("GET", "/v1/models"), 500, "log")


def test_metrics_and_readiness(service):
    service.push(1, 2)
    service.device()
    service.roll_out()
    Caller(service.http, "wrong").send("GET", "/v1/models")
    text = service.send("GET", "/metrics").text
    assert 'blob_requests_total{route="/v1/models/{name}/versions",status="201"} 2.0' in text
    assert 'blob_rollout_devices{outcome="eligible",rollout="1"} 1.0' in text
    assert 'blob_deltas{state="ready"} 1.0' in text and 'status="401"' in text
    assert service.http.get("/readyz").json() == {"status": "ready"}
