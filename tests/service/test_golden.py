"""What the first release wrote and promised. These files are never made again."""

import copy
import json
import lzma
from contextlib import closing

import pytest

from blobtool.delta import apply
from blobtool.update import split_update
from service.core.settings import Settings
from service.startup import connect
from service.upkeep.restoring import restore_backup
from tests.service.compatibility import breaks
from tests.service.harness import Caller
from tests.support import ROOT

GOLDEN = ROOT / "tests" / "golden" / "service"
FACTS = json.loads((GOLDEN / "facts.json").read_text(encoding="utf-8"))
SCHEMA = json.loads((GOLDEN / "openapi.json").read_text(encoding="utf-8"))


def restored(settings):
    with closing(connect(Settings(**settings))) as context:
        restore_backup(context, GOLDEN / "backup.zip")
    return settings


def carries_on(service, is_restored=False):
    service.token, service.now = FACTS["tokens"]["admin"], FACTS["now"]
    paused = {"/v1/rollouts": ["/items/0/state", "/items/0/reason"]} if is_restored else {}
    for path, answer in FACTS["answers"].items():
        found = service.get(path)
        if path == "/v1/audit" and is_restored:
            del found["items"][:2]  # The restore, and its pause.
        assert missing(answer, found) == paused.get(path, []), path
    service.post("/v1/fleet/resume")
    device = Caller(service.http, FACTS["tokens"]["device"])
    offer = device.get("/v1/d/poll")["update"]
    assert missing(FACTS["offer"], offer) == []
    old = service.send("GET", f"/v1/blobs/{FACTS['base']}").content
    new = apply(old, split_update(device.send("GET", offer["url"]).content)[1])
    assert new == service.send("GET", f"/v1/blobs/{offer['sha256']}").content
    device.post("/v1/d/report", {"attempt": offer["attempt"], "state": "confirmed"})
    service.tick()
    assert "waiting for readings of confidence" in service.get("/v1/rollouts/1")["reason"]
    assert service.post("/v1/rollouts/1/approve")["state"] == "completed"


def test_the_golden_backup_restores(start, new_backend, tmp_path):
    carries_on(start(**restored({"data": tmp_path / "data"} | new_backend())), is_restored=True)


def test_the_golden_database_opens(start, tmp_path):
    settings = restored({"data": tmp_path / "data"})
    for file in settings["data"].glob("service.db*"):
        file.unlink()
    database = lzma.decompress((GOLDEN / "service.db.xz").read_bytes())
    (settings["data"] / "service.db").write_bytes(database)
    carries_on(start(**settings))


def test_the_api_keeps_all_that_the_golden_schema_has(start):
    assert list(breaks(SCHEMA, start().app.openapi())) == []


def changed(path, value):
    """The golden schema with one entry set, or removed if `value` is None."""
    schema = place = copy.deepcopy(SCHEMA)
    *steps, last = path.split()
    for step in steps:
        place = place[step]
    if value is None:
        del place[last]
    else:
        place[last] = value
    return schema


@pytest.mark.parametrize(
    ("path", "value", "is_allowed"),
    [
        ("paths /v1/new", {"get": {"responses": {}}}, True),
        ("paths /v1/fleet get parameters", [{"name": "tag", "in": "query", "schema": {}}], True),
        ("components schemas Fleet properties new", {"type": "string"}, True),
        ("components schemas Pin properties new", {"type": "string"}, True),
        ("components schemas Pin properties model maxLength", 200, True),
        ("components schemas Pin required", [], True),
        ("paths /v1/fleet", None, False),
        ("paths /v1/fleet get x-roles", ["admin"], False),
        ("paths /v1/fleet get parameters", [{"name": "a", "in": "query", "required": True}], False),
        ("components schemas Offer properties url", None, False),
        ("components schemas Offer properties size", {"type": "string"}, False),
        ("components schemas Offer required", [], False),
        ("components schemas Report properties state enum", ["confirmed"], False),
        ("components schemas Pin properties model maxLength", 10, False),
        ("components schemas Pin required", ["model", "version"], False),
    ],
)
def test_additions_are_allowed_and_nothing_else(path, value, is_allowed):
    assert (not list(breaks(SCHEMA, changed(path, value)))) == is_allowed


def missing(old, new, place=""):
    """Where `new` lacks or contradicts `old`. It may have more keys."""
    if isinstance(old, list) and isinstance(new, list):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if old == new else [place]
    return [p for key in old for p in missing(old[key], new.get(key, ...), f"{place}/{key}")]
