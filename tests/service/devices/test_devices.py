import csv

from tests.service.harness import refused, sha

CSV = "/v1/devices.csv"


def names(service, **query):
    return [device["name"] for device in service.get("/v1/devices", **query)["items"]]


def test_an_import_is_whole_or_nothing_and_leaves_absent_columns_alone(service):
    first = service.post(CSV, content=b"name,tags,site,rack\na,eu,x,1\nb,us,y,2\n")
    assert first == {"created": 2, "updated": 0, "unchanged": 0}
    refused(service.send("POST", CSV, content=b"name\nc\nd/e\n"), 422, "line 3")
    second = service.post(CSV, content=b"name,site\na,\nb,y\n")
    assert second == {"created": 0, "updated": 1, "unchanged": 1}
    device = service.get("/v1/devices/a")
    assert (device["tags"], device["attributes"]) == (["eu"], {"rack": "1"})
    assert names(service) == ["a", "b"] and names(service, tag="us") == ["b"]


def test_an_export_runs_no_formula_and_imports_unchanged(service):
    attributes = {"active": "+1", "Rev": "'=x", "@k": 'a,"b"', "device": "-2"}
    service.post("/v1/devices", {"name": "=cmd|x", "tags": ["-ü", "b"], "attributes": attributes})
    service.device("plain")
    data = service.send("GET", CSV).content
    rows = list(csv.reader(data.decode("utf-8-sig").splitlines()))
    assert not [cell for row in rows for cell in row if cell.startswith(tuple("=+-@"))]
    assert sha(1) in rows[2]
    assert service.post(CSV, content=data) == {"created": 0, "updated": 0, "unchanged": 2}


def test_search_filters_and_pages(service):
    for name in "b_1", "B%2", "a 3", "é4":
        service.post("/v1/devices", {"name": name, "attributes": {"site": f"Oslo-{name}"}})
    service.device("c")
    assert names(service) == ["B%2", "a 3", "b_1", "c", "é4"]
    assert names(service, limit=2, after="a 3") == ["b_1", "c"]
    assert names(service, search="%") == ["B%2"] and names(service, search="oslo-A") == ["a 3"]
    assert names(service, active=sha(1)) == ["c"]
    refused(service.send("POST", "/v1/devices", {"name": "c"}), 409, "already")
    refused(service.send("PATCH", "/v1/devices/c", {"tag": []}), 422, "tag", "spelling")


def test_abilities_come_back_as_they_were_reported(service):
    device = service.device(operators=["ADD"], partition={"floor": 3, "spare": sha(2)})
    (stored,) = service.get("/v1/devices/d0")["abilities"]["partitions"]
    assert device.abilities()["partitions"][0].items() <= stored.items()


def test_a_device_cannot_talk_itself_into_a_target(service):
    service.push(1, 2)
    device = service.device()
    service.patch("/v1/devices/d0", {"attributes": {"ring": "stable"}})
    claims = {"ring": "beta", "gateway": "lab", "board": "rev-b"}
    device.api.put("/v1/d/status", {"abilities": device.abilities(), "attributes": claims})
    for key, value in claims.items():
        plan = {"model": "digits", "target": {"attributes": {key: value}}}
        assert service.post("/v1/rollouts/dry-run", plan)["target"] == (key == "board")
