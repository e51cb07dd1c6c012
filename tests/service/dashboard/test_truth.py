"""The pages say what is so in awkward states, and forms say all that is wrong with them."""

import pytest

from blobtool.blob import pack
from service.fleet.holds import hold_fleet
from tests.service.dashboard.scene import add_device_with_two_models
from tests.service.dashboard.visitor import Visitor, listed
from tests.service.harness import MODEL, blob, sha, update_all

V2 = f"digits/{sha(2)}"


@pytest.fixture
def small(start):
    service = start()
    service.push(1, 2, 3)
    return service


def push(service, model, number, **query):
    return service.post(f"/v1/models/{model}/versions", content=blob(number).data, **query)


def selected(page):
    return [a["value"] for tag, a in page.elements if tag == "option" and "selected" in a]


def test_tags_keep_what_somebody_else_changed(small):
    small.device(tags=["eu", "lab"])
    visitor = Visitor(small)
    form = visitor.get("devices/d0").form("tag")
    small.patch("/v1/devices/d0", {"tags": ["lab", "pilot"]})
    visitor.post("devices/d0", **form | {"tags": "eu, new"})
    assert small.get("/v1/devices/d0")["tags"] == ["new", "pilot"]


def test_the_audit_log_names_versions_and_shows_only_what_changed(small):
    small.device(tags=["eu"])
    path = "/v1/models/digits/versions/1"
    small.patch(path, {"notes": "Old", "metrics": {"ms": 4, "kb": 1}})
    small.patch(path, {"label": "v1", "notes": "Old", "metrics": {"ms": 5, "kb": 1}})
    small.patch("/v1/devices/d0", {"tags": ["eu", "lab"]})
    visitor = Visitor(small)
    page = visitor.get("audit", search="V1 changed").says("2 events")
    page.says("version: digits v1 label: none → v1 ms: 4.0 → 5.0 just now")
    (link,) = [link for link in visitor.get("devices/d0").links() if "subject=d0" in link]
    visitor.get(link).says("3 events", "tags: eu → eu, lab")


def test_a_pin_chooses_nothing_and_replaces_no_other_model_unasked(small):
    add_device_with_two_models(small)
    visitor = Visitor(small)

    def pins():
        return [one["pinned"] for one in small.get("/v1/devices/d0")["partitions"]]

    assert selected(visitor.get("devices/d0")) == []
    assert visitor.post("devices/d0", action="pin").mistakes() == {"version": "Choose a version."}
    visitor.post("devices/d0", action="pin", version=V2).says("digits #2, which it does not run")
    visitor.get("fleet").says("kws: kws #1 digits: digits #1 pinned to digits #2")
    astray = {"action": "pin", "version": V2, "partition": "kws"}
    assert "runs kws" in visitor.post("devices/d0", **astray).mistakes()["replace"]
    assert pins() == [None, sha(2)]
    visitor.post("devices/d0", **astray, replace="on")
    assert pins() == [sha(2), sha(2)]


def test_a_pin_s_failure_ends_with_it_and_retiring_names_who_is_pinned(small):
    device, visitor = small.device(), Visitor(small)
    small.pin(device, 2)
    device.update("reverted")
    visitor.get("fleet").says("Failing 1", "d0 failing")
    path = "models/digits/versions/2"
    visitor.get(path).says("Still pinned to it: d0")
    visitor.post(path, action="retire").says("Retired", "Still pinned to it: d0")
    visitor.post("devices/d0", action="unpin")
    visitor.get("fleet").says("Failing 0", "d0 healthy")


def test_every_count_on_the_fleet_s_page_is_the_length_of_its_list(service):
    service.push(1, 2)
    devices = [*service.fleet(3), service.device("empty", runs=None)]
    service.fleet(2, "small", partition={"slot_size": 1024})
    service.post("/v1/devices", {"name": "unheard"})
    service.roll_out()
    update_all(devices[:2], "reverted")
    for name in "d0", "small0":
        service.post(f"/v1/devices/{name}/revoke")
    visitor = Visitor(service)
    page = visitor.get("fleet").says("Devices 5", "Failing 1", "Blocked 1", "and 2 revoked")
    page.says("digits #1 3 60%", "no model 1 20%", "Not reported yet 1 20%")
    assert listed(page) == ["d1", "d2", "empty", "small1", "unheard"]
    lists = {link.partition("?")[2]: link for link in page.links() if "/fleet?" in link}
    assert {query[:17]: listed(visitor.get(link)) for query, link in lists.items()} == {
        "health=failing#de": ["d1"],
        "health=silent#dev": [],
        "health=blocked#de": ["small1"],
        "health=unreported": ["unheard"],
        "health=revoked#de": ["d0", "small0"],
        "active=none#devic": ["empty"],
        f"active={sha(1)[:10]}": ["d1", "d2", "small1"],
    }
    assert "Pin a version" not in visitor.get("devices/d0").says("gets no update").text


def test_a_file_in_two_models_goes_by_the_one_that_is_meant(start):
    service = start()
    push(service, "digts", 1)
    service.push(1, 2)
    service.device()
    visitor = Visitor(service)
    visitor.get("devices/d0").says("Runs digts #1 = digits #1")
    visitor.dry_run(version=V2).says("digits #1 delta")
    visitor.post("models/digts/versions/1", action="retire").says("The same file is digits #1")
    visitor.get("devices/d0").says("Runs digits #1")
    assert service.get("/v1/fleet")["versions"][0]["model"] == "digits"
    assert (
        "already" in visitor.post("models/digts", action="rename", name="digits").mistakes()["name"]
    )
    visitor.post("models/digts", action="rename", name="spare").says("Renamed")
    publisher = Visitor(service, service.caller("publisher").token)
    publisher.post("models/spare", action="remove").says("admin", status=403)
    assert "spare" not in visitor.post("models/spare", action="remove").says("removed").text


def test_a_known_file_says_which_of_its_fields_were_not_stored(start):
    visitor = Visitor(start())
    visitor.post("models", file=MODEL, model="digits", notes="First")
    again = visitor.post("models/digits", file=MODEL, notes="Second", metrics="ms=4")
    assert list(again.mistakes()) == ["notes"] and again.field("notes") == "Second"


def test_a_rollout_has_one_row_for_a_device_and_is_no_success_once_rolled_back(service):
    service.push(1, 2)
    devices, visitor = service.fleet(2), Visitor(service)
    path = service.roll_out()
    update_all(devices, "reverted")
    service.post(f"{path}/retry")
    update_all(devices)
    service.tick()
    assert listed(visitor.get("rollouts/1").says("2 of 2 devices updated")) == ["d1", "d0"]
    service.post(f"{path}/roll-back", {})
    devices[0].update()
    service.tick()
    for address, query in ("rollouts/1", {}), ("rollouts", {"state": "rolled_back"}), ("fleet", {}):
        page = visitor.get(address, **query).says("1 device went back, 1 still on it")
        assert "devices updated" not in page.text
        assert not [a for tag, a in page.elements if tag == "rect" and a["class"] == "good"]
    assert listed(visitor.get("rollouts/1", state="went_back")) == ["d0"]
    assert "Roll out the latest" not in visitor.get("models/digits").says("was rolled back").text
    for address in "rollouts/new", "devices/d0":
        assert selected(visitor.get(address).says("digits #2, rolled back in rollout 1")) == []


def test_a_rollout_names_whom_it_waits_for_and_who_cannot_take_it(service):
    service.push(1, 2, 3)
    devices, visitor = service.fleet(4), Visitor(service)
    service.fleet(2, "small", partition={"slot_size": 1024})
    service.roll_out(phases=(25, 100))
    devices[2].poll()
    service.tick()
    visitor.get("rollouts/1").says("It waits for an answer from d2", "2 devices", "Such as small0")
    assert listed(visitor.get("fleet", waiting=1)) == ["d0", "d1", "d3"]
    assert listed(visitor.get("fleet", incompatible=1)) == ["small0", "small1"]
    service.roll_out(3)
    visitor.get("rollouts/1").says("overtaken", "All its devices now follow rollout 2")


def test_a_metric_halt_draws_its_readings(small):
    devices = small.fleet(2)
    guard = {"name": "ms", "better": "lower", "min_devices": 1}
    small.roll_out(phases=({"percent": 50, "soak_seconds": 999}, 100), halt={"metrics": [guard]})

    def report(device, value):
        device.api.post("/v1/d/readings", {"sha256": device.active, "metrics": {"ms": value}})
        small.tick()

    report(devices[1], 40)
    devices[0].update()
    for value in 41, 60:
        report(devices[0], value)
    page = Visitor(small).get("rollouts/1")
    page.says("Why it halted", "new version 60 on 1 device", "the rest 40 on 1 device")
    limit, rest, new = (
        [float(point.split(",")[1]) for point in a["points"].split()]
        for tag, a in page.elements
        if tag == "polyline"
    )
    assert new[-1] < limit[-1] < new[0] < rest[-1]  # From the top of the picture.


def test_all_of_a_plan_s_mistakes_are_beside_their_fields(small):
    typed = {"percent2": "4", "soak1": "10", "silent_percent": "200", "retries": "1.5"}
    typed |= {"tags": "a=b", "exclude_tags": "lba", "silence": "900d", "windows": "22:00-06:00"}
    assert Visitor(small).dry_run(**typed).says("9 marked fields", status=422).mistakes() == {
        "version": "Choose a version.",
        "tags": "“a=b” is not allowed. A tag cannot have any of = ; |.",
        "exclude_tags": "No device has the tag lba. Check its spelling, or tick “Exclude tags "
        "that no device has yet”.",
        "soak1": "'10' is not a duration. Write it like 90s, 10m, 2h or 7d.",
        "percent2": "Give more than the 5% of the phase before.",
        "silent_percent": "Give at most 100.",
        "silence": "Give at most 366 days.",
        "timezone": "Name the windows' time zone, such as Europe/Berlin or UTC.",
        "retries": "Give a whole number.",
    }


@pytest.mark.parametrize("order", ["", "clear", "retire-key"])
def test_no_mistake_is_kept_for_a_field_that_the_form_lacks(small, order):
    visitor = Visitor(small)
    blank = visitor.get("rollouts/new", order=order)
    names = [a["name"] for _, a in blank.elements if "name" in a and a.get("type") is None]
    for text in "-1", "\t" + "x\t" * 200, "25:00-26:00 UTC", "0", "1e99":
        page = visitor.dry_run(**dict.fromkeys(names, text), order=order)
        page.says(f"the {len(page.mistakes())} marked fields", status=422)


def test_findings_can_be_forced(start):
    service = start()
    for labels in ["a", "b"], ["b", "a"]:
        keyed = pack(MODEL, keys={"labels": labels})
        version = service.post("/v1/models/digits/versions", content=keyed.data)["sha256"]
        if labels[0] == "a":
            device = service.device(runs=None)
            device.model = keyed.data
            device.send_status()
    visitor, chosen = Visitor(service), f"digits/{version}"
    visitor.dry_run(version=chosen).says("0 devices would update", "can be forced")
    forced = visitor.dry_run(version=chosen, force="on").says("1 device would", "Forced past")
    visitor.start(forced).says("Forced It also goes")
    assert "Force" in visitor.post("devices/d0", action="pin", version=chosen).mistakes()["version"]
    visitor.post("devices/d0", action="pin", version=chosen, force="on").says(", forced")


def test_orders_are_planned_and_followed_like_any_rollout(small):
    device, visitor = small.device(), Visitor(small)
    old_key = "0123456789abcdef"
    device.fixed["key_ids"] = [old_key, device.key.id]
    device.send_status()
    visitor.get("rollouts/new", order="retire-key").says(f"{old_key}, trusted by 1 device")
    for fields, would, name, result in [
        ({"order": "retire-key", "key": old_key}, "retire the key", "Retire key", "retired"),
        ({"order": "clear", "partition": "model"}, "be cleared", "Clear partition", "cleared"),
    ]:
        page = visitor.start(visitor.dry_run(**fields).says(f"1 device would {would}")).says(name)
        device.report(device.poll(), "confirmed")
        device.fixed["key_ids"] = [device.key.id]
        device.send_status(**{"active": None} if result == "cleared" else {})
        small.tick()
        visitor.get(page.path.removeprefix("/ui/")).says(f"1 of 1 device {result}")
    visitor.get("devices/d0").says(f"key {old_key} retired", "digits #1 → cleared")
    assert all("0" * 12 not in page.says().text for page in visitor.crawl())


def test_what_a_restore_paused_is_shown_and_resumed(small):
    devices = small.fleet(2)
    small.pin(devices[0], 3)
    path = small.roll_out()
    with small.context.writing() as tx:
        hold_fleet(tx)
    visitor = Visitor(small)
    visitor.get("rollouts/1").says("held", "restored from a backup")
    visitor.get("fleet").says("Rollouts rollout 1 Pins 1", "Blocked 1")
    assert "wait for an operator" not in visitor.post("fleet", action="resume-fleet").text
    assert small.get(path)["state"] == "running" and devices[0].update()


def test_builds_and_where_a_version_came_from(start):
    service = start()
    service.push(1)
    service.push(2, label="v2", commit="abc123", run_url="https://runs.test/7", fitted_from=sha(9))
    service.device()
    visitor = Visitor(service)
    visitor.post("models/digits", file=blob(3).data, label="v2", variant="npu").says("v2 (npu)")
    page = visitor.get("models/digits/versions/v2")
    page.says("Other builds npu", "Commit abc123", "https://runs.test/7", sha(9))
    visitor.get("models/digits").says("2 versions", "v2 (npu)")
    assert visitor.get("rollouts/new").text.count("digits v2") == 1
    visitor.start(visitor.dry_run(version=f"digits/{sha(3)}")).says("Builds", "digits v2 (npu)")


def test_a_limited_token_sees_nothing_of_other_models_or_products(small):
    push(small, "secret", 4)
    small.device()
    small.device("hidden", runs=4, product="other")
    small.post("/v1/rollouts", {"model": "secret", "products": ["other"]})
    token = small.caller("operator", models=["digits"], products=["meter"]).token
    visitor = Visitor(small, token)
    for page in *visitor.crawl(), visitor.dry_run(version=V2), visitor.get("fleet", active=sha(4)):
        assert "secret" not in page.says().text and "hidden" not in page.text, page.path
    visitor.get("fleet").says("Devices 1")
    visitor.post("models/digits", action="rename", name="x").says("limited", status=403)


@pytest.mark.parametrize("ending", ["abort", "roll-back"])
def test_a_failure_stands_if_the_rollout_ends_before_its_retry(service, ending):
    service.push(1, 2)
    device, visitor = service.device(), Visitor(service)
    path = service.roll_out()
    device.update("reverted")
    service.post(f"{path}/retry")
    service.post(f"{path}/{ending}", {})
    for _ in "before its next poll", "and after":
        visitor.get("rollouts/1").says("Reverted 100% 1 of 1", "d0 reverted")
        visitor.get("fleet").says("Failing 1")
        assert listed(visitor.get("rollouts/1", state="reverted")) == ["d0"]
        assert device.poll() is None
        service.tick(120)


def test_a_failure_whose_retry_a_pin_cancelled_is_shown_as_not_counted(small):
    device, path = small.device(), small.roll_out()
    device.update("reverted")
    small.post(f"{path}/retry")
    small.pin(device, 1)
    assert device.poll() is None
    small.tick()
    visitor = Visitor(small)
    visitor.get("rollouts/1").says("Reverted 0%", "d0 not counted It reverted, but then its next")
    assert "not counted" not in visitor.get("devices/d0").says("Rollout 1 reverted").text


def test_a_rollout_s_past_stays_as_it_was_at_the_roll_back(service):
    service.push(1, 2, 3)
    devices, visitor = service.fleet(4), Visitor(service)
    path = service.roll_out()

    def report(device, ms):
        device.api.post("/v1/d/readings", {"sha256": device.active, "metrics": {"ms": ms}})

    update_all(devices[:2])
    devices[2].poll()
    for device in devices:
        report(device, 40)
    service.tick()
    before = service.get(path)["progress"]
    service.post(f"{path}/roll-back", {})
    for device in [*devices, *service.fleet(3, "late")]:
        device.update()
        report(device, 90)
    service.pin(devices[3], 3)
    service.tick(120)
    service.post(f"{path}/roll-back", {"to": sha(1)})
    assert service.get(path)["progress"] == before | {"on_version": 0, "rolled_back": 2}
    visitor.get("rollouts/1").says(
        "2 of 4 devices had confirmed", "3 of 4 offered", "40 on the rest"
    )


def test_unpinning_says_what_the_device_gets_next(small):
    device, visitor = small.device(), Visitor(small)

    def unpinned():
        small.pin(device, 1)
        return visitor.post("devices/d0", action="unpin")

    unpinned().says("Unpinned. Now it stays on digits #1, since no rollout has anything else")
    small.post(f"{small.roll_out(2)}/pause")
    unpinned().says("Now it gets digits #2 when rollout 1, which is paused, reaches it.")
    small.roll_out(3)
    unpinned().says("Now it gets digits #3 when rollout 2 reaches it.")
    device.update("reverted")
    unpinned().says("Now it stays on digits #1. It cannot get", "reverted: retry rollout 2.")


def test_a_search_finds_devices_by_the_name_of_their_model(service):
    service.push(1)
    push(service, "Wake-word", 4)
    for name, runs, tag in ("a", 4, "pilot"), ("b", 4, "eu"), ("c", 1, "pilot"), ("awake", 1, "eu"):
        service.device(name, runs, [tag])
    visitor = Visitor(service)
    assert listed(visitor.get("fleet", search="WAKE").says("3 devices")) == ["a", "awake", "b"]
    assert listed(visitor.get("fleet", search="wake pilot")) == ["a"]
    limited = Visitor(service, service.caller("viewer", models=["digits"]).token)
    assert listed(limited.get("fleet", search="wake")) == ["awake"]


@pytest.mark.parametrize("most_values", [500, 1])
def test_blocked_devices_are_told_from_those_that_share_each_of_their_facts(
    service, monkeypatch, most_values
):
    monkeypatch.setattr("service.fleet.standings._MOST_VALUES", most_values)
    service.push(1, 2, 3)
    for name, runs, tag in ("a", 1, "eu"), ("b", None, "eu"), ("c", 1, "us"), ("d", 2, "eu"):
        service.device(name, runs, [tag], partition={"slot_size": 1024})
    service.device("roomy", 1, ["eu"])
    visitor = Visitor(service)
    assert listed(visitor.get("fleet", health="blocked").says("Blocked 0")) == []
    service.roll_out(target={"tags": ["eu"]})
    assert listed(visitor.get("fleet", health="blocked").says("Blocked 2")) == ["a", "b"]
