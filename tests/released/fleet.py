"""A fleet that the release leaves in mid-rollout. Only commands and HTTP routes are used.

| Devices | The release left them |
|---|---|
| done-1, done-2 | on v2, by rollout 1, which completed |
| back-1, back-2 | by rollout 2 on v3, which was rolled back. Only back-1 has gone back to v1. |
| mid-1 to mid-4 | in phase 1 of rollout 3, to v4. mid-1 has it, and mid-2 half of its bytes. |
| pinned-1, pinned-2 | pinned to v2, although rollout 3 targets them. Only pinned-1 has it. |
| outsider | pinned to v2, trusting only a publisher whose release was uploaded |
"""

import hashlib
import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from blobtool.delta import apply
from blobtool.release import PrivateKey, PublicKey, Release, release_of, sign, verify
from blobtool.update import split_update
from tests.service.servers import wait_until
from tests.system.versions import EXAMPLE, series

VERSIONS = dict(enumerate(series([EXAMPLE], 5), start=1))
NUMBERS = {blob.sha256: number for number, blob in VERSIONS.items()}
PACE = {"tick_seconds": 0.1, "lease_seconds": 3}


class Http:
    """Calls with one token. `url` is set anew for each service that takes over."""

    client = httpx.Client(trust_env=False, timeout=120)

    def __init__(self, url, token):
        self.url, self.token = url, token

    def send(self, method, path, headers=(), **options):
        headers = {"Authorization": f"Bearer {self.token}", **dict(headers)}
        return self.client.request(method, self.url + path, headers=headers, **options)

    def __call__(self, method, path, body=None, **options):
        answer = self.send(method, path, json=body, **options)
        assert answer.is_success, answer.text
        return answer.json() if answer.content else None

    def rollout_is(self, number, state):
        return self("GET", f"/v1/rollouts/{number}")["state"] == state


@dataclass
class Device:
    """Polls by HTTP, and holds each update to its signature and to its sequence floor."""

    http: Http
    key: PublicKey
    model: bytes = VERSIONS[1].data
    floor: int = 0

    @property
    def runs(self):
        return NUMBERS[hashlib.sha256(self.model).hexdigest()]

    def send_status(self):
        partition = {"name": "model", "slot_size": 1 << 20, "active": VERSIONS[self.runs].sha256}
        partition["floors"] = {self.key.id: self.floor}
        abilities = {"product": "meter", "key_ids": [self.key.id], "partitions": [partition]}
        self.http("PUT", "/v1/d/status", {"abilities": abilities})

    def poll(self):
        def settled():
            answer = self.http("GET", "/v1/d/poll")
            return not answer["preparing"] and answer

        return wait_until(settled)["update"]

    def download(self, offer, start=0, end=""):
        answer = self.http.send("GET", offer["url"], {"Range": f"bytes={start}-{end}"})
        assert answer.status_code == 206, answer.text
        return answer.content

    def report(self, offer, state):
        self.http("POST", "/v1/d/report", {"attempt": offer["attempt"], "state": state})

    def update(self, downloaded=b""):
        """Wait for an offer and install it. Returns the number of the version."""
        offer = wait_until(self.poll)
        data = downloaded + self.download(offer, len(downloaded))
        assert hashlib.sha256(data).hexdigest() == offer["digest"]
        release = Release.parse(data)
        verify(release, [self.key])
        assert release.sequence > self.floor and offer["kind"] == "delta"
        self.model, self.floor = apply(self.model, split_update(data)[1]), release.sequence
        self.report(offer, "confirmed")
        self.send_status()
        return self.runs


@contextmanager
def webhook_listener():
    """Answers with its `status`, and keeps the headers and body of what it accepts in `heard`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = self.rfile.read(int(self.headers["content-length"])), server.status
            if status == 204:
                server.heard.append((self.headers, body))
            self.send_response_only(status)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.status, server.url = [], 204, f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@dataclass
class Fleet:
    admin: Http
    devices: dict[str, Device] = field(default_factory=dict)
    tokens: dict[str, Http] = field(default_factory=dict)
    webhook_secret: str = ""
    half_offer: dict = field(default_factory=dict)
    half_download: bytes = b""

    def move_to(self, url):
        for http in self.admin, *self.tokens.values(), *(d.http for d in self.devices.values()):
            http.url = url

    def pin(self, name, version):
        self.admin("PUT", f"/v1/devices/{name}/pin", {"model": "digits", "version": f"v{version}"})

    def roll_out(self, version, tag, *percents):
        phases = [{"percent": percent} for percent in percents]
        plan = {"model": "digits", "version": f"v{version}", "phases": phases}
        return self.admin("POST", "/v1/rollouts", plan | {"target": {"tags": [tag]}})["id"]

    def push(self, version):
        upload = {"content": VERSIONS[version].data, "params": {"label": f"v{version}"}}
        self.admin("POST", "/v1/models/digits/versions", **upload)

    def records(self):
        """What an operator can read, apart from what time or a worker changes."""
        paths = ["models/digits/versions", "releases", "tokens", "webhooks", "rollouts", "audit"]
        paths += [f"devices/{name}{part}" for name in self.devices for part in ("", "/history")]
        found = {path: self.admin("GET", f"/v1/{path}") for path in [*paths, "signing-key"]}
        changing = {"last_seen", "counted_at", "progress", "reason"}
        return json.loads(
            json.dumps(found), object_hook=lambda d: {k: d[k] for k in d.keys() - changing}
        )


def leave_in_mid_rollout(url: str, token_file: Path, listener) -> Fleet:
    fleet = Fleet(admin := Http(url, token_file.read_text().strip()))
    hook = {"url": listener.url, "events": ["version.added"]}
    fleet.webhook_secret = admin("POST", "/v1/webhooks", hook)["secret"]
    for version in 1, 2, 3, 4:
        fleet.push(version)
    for name, role in {"reader": "viewer", "hall": "gateway", "revoked": "operator"}.items():
        token = admin("POST", "/v1/tokens", {"name": name, "role": role})
        fleet.tokens[name] = Http(url, token["token"])
    admin("DELETE", f"/v1/tokens/{token['id']}")
    _add_devices(fleet)
    _play_rollouts(fleet)
    wait_until(lambda: len(listener.heard) >= 4)
    return fleet


def _add_devices(fleet):
    admin, publisher = fleet.admin, PrivateKey.generate()
    own = PublicKey.parse(admin("GET", "/v1/signing-key")["public_key"].encode())
    groups = {"done": 2, "back": 2, "mid": 4, "pinned": 2}
    names = [f"{group}-{n + 1}" for group, count in groups.items() for n in range(count)]
    for name in *names, "outsider":
        tag = name.partition("-")[0].replace("pinned", "mid")
        admin("POST", "/v1/devices", {"name": name, "tags": [tag], "attributes": {"site": "Köln"}})
        http = Http(admin.url, admin("POST", f"/v1/devices/{name}/token")["token"])
        fleet.devices[name] = Device(http, publisher.public if name == "outsider" else own)
        fleet.devices[name].send_status()
    release = sign(release_of(VERSIONS[2], "meter", "model", sequence=7), publisher)
    admin("POST", "/v1/releases", content=release.to_bytes())
    for name in "pinned-1", "pinned-2", "outsider":
        fleet.pin(name, 2)
    assert fleet.devices["pinned-1"].update() == 2


def _play_rollouts(fleet):
    admin, devices = fleet.admin, fleet.devices
    for version, tag in (2, "done"), (3, "back"):
        number = fleet.roll_out(version, tag, 100)
        assert [devices[f"{tag}-{n}"].update() for n in (1, 2)] == [version] * 2
        wait_until(lambda number=number: admin.rollout_is(number, "completed"))
    admin("POST", "/v1/rollouts/2/roll-back")
    assert devices["back-1"].update() == 1
    fleet.roll_out(4, "mid", 50, 100)
    assert devices["mid-1"].update() == 4
    fleet.half_offer = offer = wait_until(devices["mid-2"].poll)
    devices["mid-2"].report(offer, "downloading")
    fleet.half_download = devices["mid-2"].download(offer, 0, offer["size"] // 2)
