"""The service in this process, on a clock that tests move, and devices that speak its API."""

import hashlib
from functools import cache

import numpy as np
from fastapi.testclient import TestClient
from sqlalchemy import create_engine, select, update

from blobtool.blob import as_blob, derive
from blobtool.delta import apply
from blobtool.gate import check_release
from blobtool.release import Abilities, PublicKey, Release, verify
from blobtool.update import split_update
from service.app import create_app
from service.core.schema import migrate
from service.core.settings import Settings
from service.fleet.tables import UptimeRow
from service.fleet.watch import watch_rollouts
from service.jobs.dispatch import JOB_TYPES
from service.startup import open_service
from tests.support import ROOT

MODEL = (ROOT / "examples" / "digits-int8-v1.tflite").read_bytes()
MONDAY_NOON = 1_800_878_400.0  # 2027-01-25 12:00 UTC
_DIALECTS, _COMPILED_STATEMENTS = {}, {}


@cache
def blob(number):
    """Versions of the example model that differ in a few weights."""
    base = as_blob(MODEL)
    tensor = max(base.tensors, key=lambda tensor: tensor.data.size)
    weights = np.frombuffer(tensor.data.of(base.data), np.uint8).copy()
    weights[:16] ^= number - 1
    return derive(base, {tensor: weights.tobytes()})


def sha(number):
    return blob(number).sha256


@cache
def empty_database():
    """The bytes of a migrated SQLite file. Copying them is far quicker than migrating again."""
    with create_engine("sqlite://").begin() as connection:
        migrate(connection)
        return connection.connection.serialize()


def share_compiled_statements(engine):
    """Compiling SQL is a fifth of a short test's work. The dialect is part of the cache's key."""
    engine.dialect = _DIALECTS.setdefault(engine.name, engine.dialect)
    engine.update_execution_options(compiled_cache=_COMPILED_STATEMENTS)


def refused(response, status, *words):
    assert response.status_code == status, response.text
    (problem,) = response.json().values()
    assert set(problem) == {"code", "message"} and "\n" not in problem["message"]
    for word in words:
        assert word in problem["message"]


class Caller:
    """`get`, `post` and so on expect success and give the JSON. `send` gives the response."""

    def __init__(self, http, token, **query):
        self.http, self.token, self.query = http, token, query

    def send(self, method, path, json=None, content=None, headers=None, **query):
        headers = {"Authorization": f"Bearer {self.token}"} | (headers or {})
        options = {"json": json, "content": content, "params": (self.query | query) or None}
        return self.http.request(method, path, headers=headers, **options)

    def __getattr__(self, method):
        if method not in ("get", "post", "put", "patch", "delete"):
            raise AttributeError(method)

        def call(*arguments, **options):
            response = self.send(method.upper(), *arguments, **options)
            assert response.is_success, response.text
            return response.json() if response.content else None

        return call


class Service(Caller):
    """Calls on it are an admin's. Background work runs only when a test says so."""

    def __init__(self, settings):
        self.settings, self.now = settings, MONDAY_NOON
        if "database_url" not in settings and not settings["data"].exists():
            settings["data"].mkdir(mode=0o700, parents=True)
            (settings["data"] / "service.db").write_bytes(empty_database())
        self.context = open_service(Settings(**{"tick_seconds": 10**6} | settings))
        if self.context.database.is_sqlite:
            share_compiled_statements(self.context.database.engine)
        self.context.clock = lambda: self.now
        self.app = create_app(self.context)
        token_file = settings["data"] / "admin.token"
        super().__init__(
            TestClient(self.app), token_file.exists() and token_file.read_text().strip()
        )

    def __enter__(self):
        self.http.__enter__()
        return self

    def __exit__(self, *_):
        self.http.__exit__(None, None, None)
        self.context.close()

    def caller(self, role, name="someone", **more):
        return Caller(
            self.http, self.post("/v1/tokens", {"name": name, "role": role} | more)["token"]
        )

    def push(self, *numbers, **query):
        path = "/v1/models/digits/versions"
        return [self.post(path, content=blob(n).data, **query) for n in numbers][-1]

    def run_jobs(self):
        for table, run in JOB_TYPES.values():
            with self.context.reading() as tx:
                due = select(table).where(table.state == "pending", table.due_at <= tx.now)
                rows = tx.session.scalars(due).all()
            for row in rows:
                run(self.context, row.id, row.job)

    def tick(self, seconds=30):
        self.context.presence.flush()
        self.now += seconds
        with self.context.writing() as tx:
            tx.session.execute(update(UptimeRow).values(seconds=UptimeRow.seconds + seconds))
        watch_rollouts(self.context)
        self.run_jobs()

    def device(self, name="d0", runs=1, tags=(), **options):
        self.post("/v1/devices", {"name": name, "tags": list(tags)})
        caller = Caller(self.http, self.post(f"/v1/devices/{name}/token")["token"])
        device = Device(self, caller, name, runs, **options)
        device.send_status()
        return device

    def fleet(self, count, prefix="d", **options):
        return [self.device(f"{prefix}{number}", **options) for number in range(count)]

    def pin(self, device, version):
        return self.put(
            f"/v1/devices/{device.name}/pin", {"model": "digits", "version": sha(version)}
        )

    def roll_out(self, version=2, phases=(100,), **more):
        """Start a rollout, make its patches, and return its path."""
        rollout = self.post("/v1/rollouts", plan(version, phases, **more))
        self.run_jobs()
        return f"/v1/rollouts/{rollout['id']}"

    def actions(self):
        return [event["action"] for event in reversed(self.get("/v1/audit", limit=1000)["items"])]


def plan(version=2, phases=(100,), **more):
    phases = [phase if isinstance(phase, dict) else {"percent": phase} for phase in phases]
    return {"model": "digits", "version": sha(version), "phases": phases} | more


class Device:
    """Checks and applies updates as a receiver would, with the real decoder."""

    def __init__(self, service, api, name, runs=1, key=None, partition=None, **abilities):
        self.service, self.api, self.name = service, api, name
        self.model, self.floor, self.confirmed = runs and blob(runs).data, 0, None
        self.key = key or PublicKey.parse(service.get("/v1/signing-key")["public_key"].encode())
        self.partition, self.fixed = partition or {}, abilities

    @property
    def active(self):
        return self.model and hashlib.sha256(self.model).hexdigest()

    def abilities(self, **state):
        place = {"name": "model", "slot_size": 1 << 20, "active": self.active}
        place |= {"floors": {self.key.id: self.floor}} | self.partition | state
        return {"product": "meter", "key_ids": [self.key.id], "partitions": [place]} | self.fixed

    def send_status(self, **state):
        self.api.put("/v1/d/status", {"abilities": self.abilities(**state)})

    def poll(self):
        """The offer, if there is one, after waiting for its patch."""
        answer = self.api.get("/v1/d/poll")
        if answer["preparing"]:
            self.service.tick(0)
            answer = self.api.get("/v1/d/poll")
        return answer["update"]

    def report(self, offer, state, **more):
        self.api.post("/v1/d/report", {"attempt": offer["attempt"], "state": state} | more)

    def install(self, offer):
        data = self.api.send("GET", offer["url"]).content
        assert (len(data), hashlib.sha256(data).hexdigest()) == (offer["size"], offer["digest"])
        release, patch = Release.parse(data), split_update(data)[1]
        verify(release, [self.key])
        assert not check_release(release, Abilities(**self.abilities()))
        assert release.sequence > self.floor or self.confirmed in (None, release.sha256)
        self.model = apply(self.model if offer["kind"] == "delta" else None, patch)
        self.floor, self.confirmed = release.sequence, release.sha256
        assert self.active == release.sha256 == offer["sha256"]

    def update(self, outcome="confirmed"):
        """Poll, and see an offer through. Returns the offer, or None."""
        if offer := self.poll():
            if outcome == "confirmed":
                self.install(offer)
            self.report(offer, outcome)
        return offer

    def history(self):
        items = self.service.get(f"/v1/devices/{self.name}/history")["items"]
        return [(item["cause"], item["kind"], item["state"]) for item in reversed(items)]


def update_all(devices, outcome="confirmed"):
    """The devices that were offered something."""
    return [device for device in devices if device.update(outcome)]
