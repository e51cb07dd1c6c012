"""Edits that overlap, searches in any alphabet, and models that were pushed by mistake."""

import pytest

from service.core.edits import EditConflict, changes_in
from tests.service.harness import blob, refused, sha


def names(service, **query):
    return [device["name"] for device in service.get("/v1/devices", **query)["items"]]


@pytest.mark.parametrize(
    ("was", "mine", "theirs", "changes"),
    [
        ("a", "a", "b", None),
        ("a", "b", "a", "b"),
        ("a", "b", "b", None),
        (["x", "y"], ["y", "new"], ["x", "z"], ["new", "z"]),
        ({"a": 1, "b": 2}, {"a": 5}, {"a": 1, "b": 2, "c": 0}, {"a": 5, "c": 0}),
    ],
)
def test_only_what_its_author_changed_is_applied(was, mine, theirs, changes):
    assert changes_in({"f": mine}, {"f": was}, {"f": theirs}).get("f") == changes


@pytest.mark.parametrize("sides", [("a", "b", "c"), ({"k": 1}, {}, {"k": 2}), (None, "b", "c")])
def test_two_changes_to_one_thing_conflict(sides):
    was, mine, theirs = ({"f": side} for side in sides)
    with pytest.raises(EditConflict) as refusal:
        changes_in(mine, was, theirs)
    assert refusal.value.merged == mine


def test_a_device_keeps_both_people_s_tags_and_the_log_has_the_old_ones(service):
    service.device(tags=["eu", "lab"])
    was = {"tags": ["eu", "lab"], "attributes": {}}
    service.patch("/v1/devices/d0", {"tags": ["eu", "lab", "pilot"], "attributes": {"k": "1"}})
    assert service.patch("/v1/devices/d0", {"tags": ["eu"], "was": was})["tags"] == ["eu", "pilot"]
    clash = service.send("PATCH", "/v1/devices/d0", {"attributes": {"k": "2"}, "was": was})
    refused(clash, 409, "somebody else has changed the attributes")
    newest = service.get("/v1/audit", action="device.*", subject="d0")["items"][0]
    assert newest["detail"] == {"tags": ["eu", "pilot"], "was": {"tags": ["eu", "lab", "pilot"]}}


def test_search_takes_any_case_and_several_words(service):
    for name, tag in ("Évry-1", "МОСКВА"), ("évry-2", "οδος"), ("evry (3)", "Straße"):
        service.post("/v1/devices", {"name": name})
        service.patch(f"/v1/devices/{name}", {"tags": [tag]})
    for search, found in {
        "éVRY": {"Évry-1", "évry-2"},
        "E\u0301vry москва": {"Évry-1"},
        "ΟΔΟΣ": {"évry-2"},
        "STRAßE (3": {"evry (3)"},
        "é.*": set(),
        "é\\ [é": set(),
    }.items():
        assert set(names(service, search=search)) == found, search
    service.push(1, label="Beta")
    service.roll_out(1)
    for search, actions in {
        "москва": ["device.changed"],
        "beta started": ["rollout.started"],
    }.items():
        assert [e["action"] for e in service.get("/v1/audit", search=search)["items"]] == actions


def test_every_count_is_the_length_of_its_list(service):
    service.push(1, 2)
    devices = service.fleet(3)
    service.fleet(2, "small", partition={"slot_size": 1024})
    service.post("/v1/devices", {"name": "unheard"})
    service.roll_out()
    for device in devices[:2]:
        device.update("reverted")
    for name in "d0", "small0":
        service.post(f"/v1/devices/{name}/revoke")
    fleet = service.get("/v1/fleet")
    lists = {"failing": ["d1"], "unreported": ["unheard"], "revoked": ["d0", "small0"]}
    for health, listed in lists.items():
        assert (names(service, health=health), fleet[health]) == (listed, len(listed))
    assert names(service, health="blocked") == ["small1"]


def test_a_model_is_renamed_with_its_versions_and_rollouts(service):
    service.push(1, 2)
    device, path = service.device(), service.roll_out()
    refused(service.send("PATCH", "/v1/models/digits", {"name": "mnist"}), 409, "rollout 1")
    device.update()
    service.tick()
    service.post("/v1/models/kws/versions", content=blob(3).data)
    refused(service.send("PATCH", "/v1/models/digits", {"name": "kws"}), 409, "already")
    assert service.patch("/v1/models/digits", {"name": "mnist"})["versions"] == 2
    refused(service.send("GET", "/v1/models/digits/versions/1"), 404, "renamed to mnist")
    assert [model["name"] for model in service.get("/v1/models")["items"]] == ["kws", "mnist"]
    assert service.get(path)["plan"]["model"] == "mnist"
    assert service.device("late").update()["sha256"] == sha(2)
    assert service.post("/v1/models/mnist/versions", content=blob(4).data)["number"] == 3


def test_only_a_model_that_the_fleet_can_spare_is_removed(service):
    service.push(1, 2)
    device = service.device()
    refused(service.send("DELETE", "/v1/models/digits"), 409, "the device d0 runs it")
    for number in 1, 3:
        service.post("/v1/models/digts/versions", content=blob(number).data)
    service.delete("/v1/models/digts")
    assert service.post("/v1/gc")["files"] == 1
    service.roll_out()
    assert device.update()["kind"] == "delta"
    refused(service.send("DELETE", "/v1/models/digits"), 409, "rollout 1")


def test_a_version_keeps_both_people_s_edits_and_the_log_has_the_old_values(service):
    service.push(1, notes="a", metric="ms=4")
    path, was = "/v1/models/digits/versions/1", {"notes": "a", "metrics": {"ms": 4}}
    service.patch(path, {"notes": "b", "metrics": {"ms": 4, "kb": 1}})
    merged = service.patch(path, {"notes": "a", "metrics": {"ms": 5}, "was": was})
    assert (merged["notes"], merged["metrics"]) == ("b", {"ms": 5, "kb": 1})
    refused(service.send("PATCH", path, {"notes": "c", "was": was}), 409, "changed the notes")
    detail = service.get("/v1/audit")["items"][0]["detail"]
    assert (detail["fields"], detail["was"]) == (["metrics"], {"metrics": {"ms": 4, "kb": 1}})
