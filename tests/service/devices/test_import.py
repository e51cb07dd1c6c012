"""Our own export comes back unchanged, and a large import leaves room for devices."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from service.core.errors import Unavailable
from service.fleet.import_export import IMPORT_BATCH
from tests.service.harness import refused

CSV = "/v1/devices.csv"
AWKWARD = [
    *("total", "Sum:", "(spare)", "[old]", "1E+10", "3,59E+14", "#REF!", "name", "id", "serial"),
    *("007", '="007"', "'=x", "-1", "' +1", "```", 'a"b', '"', "a,b;c|d", "u\u0308", "\xa0x\u200b"),
    *("\ufeffx", "x\ufffe", "x\u2028y\x85", "attribute:x", "Attribute:", "Tags", "sep=;", "\u2003"),
]
LARGE = "name,tags\n" + "".join(f"n{n:05},eu\n" for n in range(3 * IMPORT_BATCH))


def listing(service):
    devices = service.get("/v1/devices", limit=1000)["items"]
    return {device["name"]: (device["tags"], device["attributes"]) for device in devices}


def test_any_export_imports_unchanged_here_and_gives_the_same_fleet_elsewhere(start, tmp_path):
    service, chance = start(), random.Random(1)
    texts = [*AWKWARD, " a", "b ", " =c", "#N/A", *(f"key {n}" for n in range(300))]
    tags = [text for text in texts[:50] if not set(text) & set("=,;|")]
    keys = [text for text in texts if "=" not in text]
    for name in AWKWARD:
        service.post("/v1/devices", {"name": name})
    for number, text in enumerate(texts[:50]):
        one = {"tags": [tags[number % len(tags)]], "attributes": {"k": text}}
        many = {"attributes": {key: chance.choice(texts) for key in chance.sample(keys, 20)}}
        service.post("/v1/devices", {"name": f"one-{number}"} | one)
        service.post("/v1/devices", {"name": f"many-{number}"} | many)
    before, export = listing(service), service.send("GET", CSV).content
    assert service.post(CSV, content=export) == {
        "created": 0,
        "updated": 0,
        "unchanged": len(before),
    }
    elsewhere = start(data=tmp_path / "elsewhere")
    elsewhere.post(CSV, content=export)
    assert listing(service) == listing(elsewhere) == before


def between_transactions(service, monkeypatch, step):
    """Runs `step` once, after the first transaction that writes."""
    database = service.context.database
    real = database.writing

    @contextmanager
    def writing():
        monkeypatch.setattr(database, "writing", real)
        with real() as session:
            yield session
        step()

    monkeypatch.setattr(database, "writing", writing)


def test_devices_write_in_the_middle_of_a_large_import(service, monkeypatch):
    def report():
        with ThreadPoolExecutor(1) as other_thread:
            other_thread.submit(device.send_status, floor=3).result(60)
        seen.append(len(listing(service)))

    device, seen = service.device("n00001"), []
    between_transactions(service, monkeypatch, report)
    counts = service.post(CSV, content=LARGE)
    assert counts == {"created": 3 * IMPORT_BATCH - 1, "updated": 1, "unchanged": 0}
    assert seen == [IMPORT_BATCH]
    assert service.actions()[-2:] == ["device.import_started", "device.imported"]


def test_an_import_that_an_outage_cuts_short_says_so_and_can_be_repeated(start, monkeypatch):
    def failing():
        raise Unavailable("the database failed.")

    service = start()
    with monkeypatch.context() as outage:
        cut = lambda: outage.setattr(service.context.database, "writing", failing)  # noqa: E731
        between_transactions(service, outage, cut)
        refused(service.send("POST", CSV, content=LARGE), 503, f"after {IMPORT_BATCH} of", "again")
    counts = service.post(CSV, content=LARGE)
    assert counts == {"created": 2 * IMPORT_BATCH, "updated": 0, "unchanged": IMPORT_BATCH}
