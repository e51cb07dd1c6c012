import base64
import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from service.jobs.delivery import RETRY_SECONDS
from tests.service.servers import Relay
from tests.support import run
from tests.system.processes import clean_environment


@pytest.fixture
def listener():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            server.seen.append((self.headers, body))
            self.send_response_only(server.status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.status, server.url = [], 204, f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


def states(service):
    return [(d["state"], d["tries"]) for d in service.get("/v1/webhooks/1/deliveries")["items"]]


def test_a_delivery_is_signed_and_tried_again_later(service, listener):
    secret = service.post("/v1/webhooks", {"url": listener.url, "events": ["version.*"]})["secret"]
    assert secret not in json.dumps([service.get("/v1/webhooks"), service.get("/v1/audit")])
    listener.status = 500
    service.push(1)
    service.device()
    service.tick(0)
    service.tick(1)
    assert states(service) == [("pending", 1)]
    listener.status = 204
    service.tick(1)
    assert states(service) == [("delivered", 2)]
    (first, _), (headers, body) = listener.seen
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    digest = hmac.digest(base64.b64decode(secret.removeprefix("whsec_")), signed, "sha256")
    assert headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"
    assert first["webhook-id"] == headers["webhook-id"]
    assert json.loads(body) == service.get("/v1/audit", action="version.added")["items"][0]


def test_redirects_are_not_followed_and_tries_end(start, listener):
    service, listener.status = start(), 307
    service.post("/v1/webhooks", {"url": listener.url})
    service.push(1)
    for seconds in 0, *RETRY_SECONDS, 10**6:
        service.tick(seconds)
    assert states(service) == [("failed", 9)] and len(listener.seen) == 9
    service.delete("/v1/webhooks/1")
    assert service.get("/v1/webhooks")["items"] == []


def test_ids_do_not_repeat_after_a_restore(start, listener, tmp_path):
    service, backup, data = start(), tmp_path / "backup.zip", tmp_path / "restored"
    service.post("/v1/webhooks", {"url": listener.url, "events": ["version.added"]})
    options = {"env": clean_environment(), "check": True}
    run("blob-service", "backup", "--data", service.settings["data"], "-o", backup, **options)
    run("blob-service", "restore", backup, "--data", data, **options)
    for hours, one in enumerate([service, start(data=data)]):
        one.now += 3600 * hours
        one.push(1, 2, 3, 4, 5)
        one.tick()
    assert len({json.loads(body)["id"] for _, body in listener.seen}) < 10, "no number came again"
    assert len({headers["webhook-id"] for headers, _ in listener.seen}) == 10


def test_a_delivery_uses_a_socks_proxy_and_names_one_that_it_cannot_use(start, listener, proxy):
    service = start()
    service.post("/v1/webhooks", {"url": "http://hooks.invalid/", "events": ["version.added"]})
    with Relay(listener.server_port, socks=True) as relay:
        proxy(f"socks4://127.0.0.1:{relay.port}")
        service.push(1)
        service.tick()
        assert "ALL_PROXY" in service.get("/v1/webhooks/1/deliveries")["items"][0]["error"]
        proxy(f"socks5h://127.0.0.1:{relay.port}")
        service.tick()
    assert states(service) == [("delivered", 2)] and b"hooks.invalid" in relay.sent
