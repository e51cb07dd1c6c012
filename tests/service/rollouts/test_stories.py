"""Orders of events that once shipped what they should not, or undid what they should keep."""

from contextlib import closing

import pytest

from blobtool.release import PrivateKey, Release, needs_of, release_of, sign
from service.core.settings import Settings
from service.fleet.clocks import Uptime, moment
from service.startup import connect
from service.upkeep.restoring import restore_backup
from service.upkeep.saving import save_backup
from tests.service.harness import Caller, Device, blob, plan, refused, sha, update_all

GUARD = {"name": "confidence", "better": "higher"}
ONE_SLOT = {"slots": 1, "window": 4096, "staging_size": 4096}
SOAKED = [{"percent": 5, "soak_seconds": 600}, {"percent": 25, "soak_seconds": 600}, 100]


@pytest.fixture
def service(start):
    service = start()
    service.push(1, 2, 3)
    return service


def counted(service, rollout, seconds=30):
    service.tick(seconds)
    return service.get(rollout)


def completed(service, devices, version, **more):
    rollout = service.roll_out(version, **more)
    update_all(devices)
    assert counted(service, rollout)["state"] == "completed"
    return rollout


def read(devices, value, name="confidence"):
    for device in devices:
        content = f'{{"sha256": "{device.active}", "metrics": {{"{name}": {value}}}}}'
        device.api.post("/v1/d/readings", content=content)


def running(devices):
    return [next(n for n in range(1, 10) if sha(n) == device.active) for device in devices]


def partition(service, device):
    return service.get(f"/v1/devices/{device.name}")["partitions"][0]


def make_blank(device):
    device.model, device.floor, device.confirmed = blob(1).data, 0, None
    device.send_status()


def test_a_completed_rollout_is_not_judged_against_its_successor(service):
    devices = service.fleet(12)
    read(devices, 0.7)
    second = service.roll_out(2, halt={"metrics": [GUARD], "roll_back": True})
    read(update_all(devices), 0.7)
    assert counted(service, second)["state"] == "completed"
    service.roll_out(3, phases=[75])
    read(update_all(devices), 0.95)
    assert counted(service, second, 600)["state"] == "completed" and not update_all(devices)
    assert running(devices) == [3] * 9 + [2] * 3


def test_an_overtaken_rollout_stands_still_and_wakes_with_its_phases(service):
    devices = service.fleet(20)
    second = service.roll_out(2, [*SOAKED[:2], {"percent": 100, "approval": True}])
    assert len(update_all(devices)) == 1
    third = service.roll_out(3, SOAKED)
    for _ in range(4):
        still = counted(service, second, 700)
    assert (still["state"], still["phase"], still["is_overtaken"]) == ("running", 1, True)
    assert still["reason"] == "overtaken by rollout 2" and still["progress"]["overtaken"] == 19
    service.post(f"{third}/roll-back")
    assert not update_all(devices) and "rollout.woke" in service.actions()
    assert counted(service, second, 600)["phase"] == 2 and len(update_all(devices)) == 4


@pytest.mark.parametrize("how", ["enrol", "unpin"])
def test_the_phases_apply_again_when_many_devices_arrive(service, how):
    first, late = service.fleet(1), service.fleet(19, "late") if how == "unpin" else []
    for device in late:
        service.pin(device, 1)
    rollout = service.roll_out(2, SOAKED)
    update_all(first)
    assert [counted(service, rollout, 600)["state"] for _ in range(6)][-1] == "completed"
    for device in late:
        service.delete(f"/v1/devices/{device.name}/pin")
    late = late or service.fleet(19, "late")
    assert len(update_all(late)) == 4 and "rollout.reopened" in service.actions()
    assert counted(service, rollout)["phase"] == 2


def test_a_restored_backup_moves_nothing_until_an_operator_says_so(service, start, tmp_path):
    devices, pinned = service.fleet(3), service.device("pinned")
    service.pin(pinned, 2)
    completed(service, [*devices, pinned], 2)
    save_backup(service.context, tmp_path / "backup.zip")
    service.pin(pinned, 3)
    completed(service, [*devices, pinned], 3)
    with closing(connect(Settings(data=tmp_path / "new"))) as context:
        _, held = restore_backup(context, tmp_path / "backup.zip")
    assert "rollout 1, 1 pin" in held.in_words()
    restored = start(data=tmp_path / "new")
    restored.token = service.token
    for device in *devices, pinned:
        device.service, device.api.http = restored, restored.http
        device.send_status()
    restored.tick(600)
    assert (
        not update_all([*devices, pinned]) and "operator" in partition(restored, pinned)["blocked"]
    )
    assert restored.get("/v1/fleet")["held"] == {"rollouts": [1], "roll_backs": [], "pins": 1}
    restored.post("/v1/fleet/resume")
    assert len(update_all([*devices, pinned])) == 4


def test_a_replaced_board_gets_the_version_and_one_that_dropped_it_has_reverted(service):
    devices = service.fleet(12)
    rollout = completed(service, devices, 2, halt={"roll_back": True})
    make_blank(devices[0])
    assert counted(service, rollout)["progress"]["reverted"] == 0
    assert update_all(devices) == devices[:1] and running(devices) == [2] * 12
    devices[1].model = blob(1).data
    devices[1].send_status()
    assert counted(service, rollout)["state"] == "rolled_back"


@pytest.mark.parametrize(("name", "reporting"), [("confidnce", 3), ("confidence", 2)])
def test_a_guard_without_readings_holds_its_phase(service, name, reporting):
    devices, halt = service.fleet(6), {"metrics": [GUARD | {"name": name}]}
    read(devices, 0.9)
    warnings = service.post("/v1/rollouts/dry-run", plan(2, [10, 100], halt=halt))["warnings"]
    assert "too small to judge" in warnings[-1]
    assert ("none of the devices report confidnce" in warnings[0]) == (name == "confidnce")
    rollout = service.roll_out(2, [50, 100], halt=halt)
    read(update_all(devices)[:reporting], 0.9)
    waiting = counted(service, rollout, 86400)
    assert waiting["phase"] == 1 and f"waiting for readings of {name}" in waiting["reason"]
    assert service.post(f"{rollout}/approve")["phase"] == 2


@pytest.mark.parametrize("value", ["NaN", "null", "-Infinity"])
def test_a_reading_that_is_not_a_number_halts(service, value):
    devices = service.fleet(6)
    read(devices, 0.9)
    rollout = service.roll_out(2, [10, 100], halt={"metrics": [GUARD]})
    read(update_all(devices), value)
    halted = counted(service, rollout)
    assert halted["state"] == "halted" and "not a number on 1 of 1" in halted["reason"]


def test_a_clock_that_steps_back_does_not_stop_halting(service):
    devices, rollout = service.fleet(11), service.roll_out()
    service.tick()
    service.now -= 3600
    update_all(devices[:2], "reverted")
    assert counted(service, rollout, 1)["state"] == "halted" and not update_all(devices)


def test_downtime_is_not_silence_and_a_stepped_clock_is_no_soak(start):
    service, monotonic = start(tick_seconds=60), [0]
    service.push(1, 2)
    devices = service.fleet(8)
    rollout = service.roll_out(halt={"silence_seconds": 300, "roll_back": True})
    offers = [device.poll() for device in devices[:3]]
    clock = Uptime(service.context, lambda: monotonic[0])
    with service.context.reading() as tx:
        before = moment(tx).uptime
    for gap in 0, 5, 7200:
        service.now, monotonic[0] = service.now + gap, monotonic[0] + gap
        clock.tick()
    with service.context.reading() as tx:
        assert 5 <= moment(tx).uptime - before < 300
    assert counted(service, rollout, 1)["progress"]["silent"] == 0
    assert [device.poll() for device in devices[:3]] == offers


def test_devices_that_cannot_stage_the_patch_have_not_failed(service):
    tight = service.fleet(2, "tight", partition=ONE_SLOT | {"staging_size": 16})
    devices = service.fleet(4)
    rollout = completed(service, tight + devices, 2, halt={"roll_back": True})
    found = service.get(rollout)
    assert [found["progress"][key] for key in ("incompatible", "failed", "confirmed")] == [2, 0, 4]
    assert found["incompatible"][0]["code"] == "staging"


def test_a_refusal_for_want_of_an_operator_is_no_failure(service):
    odd, *devices = service.fleet(3)
    rollout = service.roll_out()
    odd.report(odd.poll(), "failed", code=17)
    assert update_all([odd, *devices]) == devices
    found = counted(service, rollout)
    assert (found["state"], found["progress"]["incompatible"]) == ("completed", 1)


@pytest.mark.parametrize(("step", "silent"), [(0, 1), (10, 0)])
def test_only_a_download_that_gets_further_stays_alive(service, step, silent):
    stuck, other = service.fleet(2)
    rollout = service.roll_out(
        max_concurrent=1, halt={"silence_seconds": 300, "silent_percent": 100}
    )
    for turn in range(5):
        stuck.report(stuck.poll(), "downloading", offset=step * turn)
        service.tick(100)
    assert service.get(rollout)["progress"]["silent"] == silent == bool(other.poll())


@pytest.mark.parametrize("failure", [{"code": 90, "sha256": sha(2)}, {"code": 90}])
@pytest.mark.parametrize("retries", [0, 2])
def test_a_board_that_restarts_in_its_trial_has_reverted(service, failure, retries):
    device, rollout, tries = service.device(), service.roll_out(retries=retries), 0
    while (offer := device.poll()) and tries < 9:
        device.api.send("GET", offer["url"])
        device.send_status(last_failure=failure)
        tries += 1
    assert tries == 1 + retries and counted(service, rollout)["progress"]["reverted"] == 1


def test_an_old_failure_does_not_count_against_a_retry(service):
    device, rollout = service.device(), service.roll_out(retries=1)
    device.poll()
    for _ in range(3):
        device.send_status(last_failure={"code": 90, "sha256": sha(2)})
        assert device.poll()
    assert device.update() and counted(service, rollout)["state"] == "completed"


def test_a_status_without_floors_keeps_what_the_service_has_learnt(service):
    device = service.device(partition={"floors": {}})
    completed(service, [device], 2)
    rollout = completed(service, [device], 3)
    device.send_status()
    service.post(f"{rollout}/roll-back")
    assert device.update()["sha256"] == sha(2) and device.floor == 3


def test_a_floor_that_the_service_cannot_learn_is_asked_for(service):
    device, numbers = service.device(partition={"floors": {}}), []
    service.roll_out()
    while offer := device.poll():
        numbers.append(Release.parse(device.api.send("GET", offer["url"]).content).sequence)
        device.report(offer, "failed", code=63)
    assert numbers == [1, 2] and "`floors`" in partition(service, device)["last_attempt"]["error"]


def test_a_withdrawn_version_is_neither_a_way_back_nor_the_latest(service):
    devices = service.fleet(3)
    rollouts = [completed(service, devices, version) for version in (2, 3)]
    service.post(f"{rollouts[0]}/roll-back")
    assert not update_all(devices)
    service.post(f"{rollouts[1]}/roll-back")
    assert [device.update()["sha256"] for device in devices] == [sha(1)] * 3
    refused(service.send("POST", "/v1/rollouts", {"model": "digits"}), 409, "rolled back")
    refused(service.send("PUT", "/v1/devices/d0/pin", {"model": "digits"}), 409, "rolled back")
    assert "rolled back" in service.post("/v1/rollouts/dry-run", plan(3))["warnings"][0]


@pytest.mark.parametrize("polls_between", [False, True])
def test_the_last_roll_back_decides_where_devices_go(service, polls_between):
    devices = [service.device("a", runs=1), service.device("b", runs=2)]
    rollout = completed(service, devices, 3)
    service.post(f"{rollout}/roll-back", {"to": "1"})
    update_all(devices * polls_between)
    service.post(f"{rollout}/roll-back")
    update_all(devices)
    assert running(devices) == [1, 2]


def test_a_canary_is_taken_back_after_two_boards_swap_places(service):
    canary, other = service.fleet(2)
    rollout = service.roll_out(2, [50])
    canary.update()
    canary.api, other.api = other.api, canary.api
    for device in canary, other:
        device.send_status()
    service.post(f"{rollout}/roll-back")
    assert update_all([canary, other]) == [canary] and running([canary, other]) == [1, 1]


def test_a_pin_outlasts_a_status_that_omits_its_partition(service):
    device = service.device()
    service.pin(device, 2)
    device.send_status(name="other")
    shown = service.get("/v1/devices/d0")["partitions"]
    assert [(p["name"], p["pinned"]) for p in shown] == [("other", None), ("model", sha(2))]
    assert device.poll() is None and "no such partition" in shown[1]["blocked"]
    device.send_status()
    assert device.update()["sha256"] == sha(2)


def test_a_device_that_is_switched_off_holds_nothing_up_and_is_not_left_behind(service):
    *devices, returning = service.fleet(10)
    completed(service, devices, 2)
    third = service.roll_out(3)
    service.post(f"{third}/pause")
    assert returning.update()["sha256"] == sha(2) and not update_all(devices)


def test_a_resumed_phase_in_which_all_reverted_says_what_it_needs(service):
    devices = service.fleet(8)
    rollout = service.roll_out(2, [25, 100])
    update_all(devices, "reverted")
    assert counted(service, rollout)["state"] == "halted"
    assert "retry them, or abort" in service.post(f"{rollout}/resume")["reason"]


def test_resuming_a_rollout_that_runs_forgives_nothing(service):
    devices, rollout = service.fleet(2), service.roll_out()
    devices[0].update("reverted")
    refused(service.send("POST", f"{rollout}/resume"), 409, "running")
    assert counted(service, rollout)["state"] == "halted"


def test_the_dry_run_counts_only_what_the_phases_reach(service):
    devices = service.fleet(4)
    service.post("/v1/rollouts/dry-run", plan(2, [25]))
    service.run_jobs()
    dry = service.post("/v1/rollouts/dry-run", plan(2, [25]))
    assert (dry["eligible"], dry["unreached"], dry["sources"][0]["devices"]) == (1, 3, 1)
    service.roll_out(2, [25])
    assert dry["bytes"] == devices[0].poll()["size"]


def test_a_withdrawn_version_ships_again_only_through_its_phases(service):
    devices = service.fleet(4)
    for rollout in reversed([completed(service, devices, version) for version in (2, 3)]):
        service.post(f"{rollout}/roll-back")
    update_all(devices)
    service.roll_out(2, [25, {"percent": 100, "approval": True}])
    assert len(update_all(devices)) == 1


def test_older_rollouts_leave_devices_where_a_roll_back_sent_them(service):
    service.push(4)
    devices = service.fleet(2)
    completed(service, devices, 2)
    service.post(f"{completed(service, devices, 3)}/roll-back", {"to": "1"})
    update_all(devices)
    service.post(f"{completed(service, devices, 4)}/roll-back")
    devices.append(service.device("late"))
    update_all(devices * 2)
    assert running(devices) == [1, 1, 1]


def test_a_roll_back_names_every_device_that_keeps_the_version(service):
    devices, _ = service.fleet(4), service.device("shipped-with-it", runs=2)
    first = service.roll_out(2, [50, {"percent": 100, "approval": True}])
    update_all(devices)
    stranded = service.post(f"{completed(service, devices, 2)}/roll-back")["stranded"]
    assert {g["code"]: g["devices"] for g in stranded} == {"other-rollout": 2, "no-way-back": 1}
    update_all(devices)
    assert counted(service, first)["reason"] == "overtaken by rollout 2"


def test_resuming_gives_a_dead_canary_s_seat_to_another_device(service):
    dead, *others = service.fleet(10)
    rollout = service.roll_out(2, [10, 100], halt={"silence_seconds": 60})
    dead.poll()
    assert counted(service, rollout, 61)["state"] == "halted"
    service.post(f"{rollout}/resume")
    assert len(update_all(others)) == 1 and counted(service, rollout)["phase"] == 2


def test_a_model_that_was_never_pushed_is_compared_by_what_the_device_says(service):
    alike = service.device("alike", runs=9, partition={"running_io": needs_of(blob(9)).io})
    other = service.device("other", runs=9, partition={"running_io": "0" * 16})
    rollout = service.roll_out()
    assert update_all([alike, other]) == [alike]
    assert counted(service, rollout)["incompatible"][0]["code"] == "io"


def test_an_offer_that_the_floor_has_passed_is_replaced(service):
    device = service.device()
    service.roll_out()
    stale, device.floor = device.poll(), 7
    device.send_status()
    assert device.update()["url"] != stale["url"] and device.floor == 8


def test_being_overtaken_gives_a_device_no_new_retries(service):
    device, drops = service.device(), 0
    service.roll_out(2, retries=1)
    while device.update("reverted") and drops < 9:
        drops += 1
        third = service.roll_out(3, [{"percent": 100, "approval": True}])
        assert device.poll() is None
        service.post(f"{third}/abort")
    assert drops == 2


def test_rollouts_for_two_products_have_nothing_to_do_with_each_other(service):
    lock, meter = service.device("lock", product="lock"), service.device("meter")
    for_lock = completed(service, [lock, meter], 2, products=["lock"])
    for_meter = completed(service, [lock, meter], 2, products=["meter"])
    assert service.post(f"{for_meter}/roll-back")["stranded"] == []
    assert update_all([lock, meter]) == [meter] and partition(service, lock)["blocked"] is None
    found = counted(service, for_lock)
    assert (found["overtaken_by"], found["progress"]["target"]) == ([], 1)


# What a dishonest device may not get.


def signed(service):
    found = reversed(service.get("/v1/releases")["items"])
    return [(r["product"], r["partition"], r["sha256"], r["sequence"]) for r in found]


def lose_model(device):
    offer, device.model = device.poll(), None
    device.report(offer, "reverted")
    device.send_status(last_failure={"code": 90, "sha256": offer["sha256"]})


def offline(start, *releases):
    key, service = PrivateKey.generate(), start(signing="offline")
    service.push(1, 2)

    def upload(version, sequence):
        release = sign(release_of(blob(version), "meter", "model", sequence), key)
        service.post("/v1/releases", content=release.to_bytes())

    for release in releases:
        upload(*release)
    return service, key.public, upload


def test_a_way_back_that_was_signed_ahead_waits_for_the_roll_back(start):
    service, key, _ = offline(start, (2, 2), (1, 3))
    device = service.device(key=key, partition=ONE_SLOT)
    rollout = service.roll_out(halt={"reverted_percent": 100})
    lose_model(device)
    assert (
        device.poll() is None and "roll the rollout back" in partition(service, device)["blocked"]
    )
    service.post(f"{rollout}/roll-back")
    assert device.update()["sha256"] == sha(1)


def test_a_lost_model_comes_back_under_a_number_that_takes_nobody_back(service):
    device = service.device(partition=ONE_SLOT)
    service.roll_out()
    lose_model(device)
    assert device.update()["sha256"] == sha(1)
    assert [release[2:] for release in signed(service)] == [(sha(2), 1), (sha(1), 0)]


@pytest.mark.parametrize("claimed", [3, 5])
def test_no_claim_fetches_a_newer_version_or_another_model(service, claimed):
    service.post("/v1/models/secret/versions", content=blob(5).data)
    liar = service.device(runs=claimed, partition=ONE_SLOT)
    rollout = service.roll_out()
    lose_model(liar)
    assert liar.poll() is None
    assert service.post(f"{rollout}/roll-back")["stranded"][0]["code"] == "claimed"
    assert liar.poll() is None and [release[2] for release in signed(service)] == [sha(2)]


@pytest.mark.parametrize("is_early", [False, True])
@pytest.mark.parametrize("claim", [{"product": "lock"}, {"partition": {"name": "vision"}}])
def test_no_claim_gets_a_model_signed_for_another_product_or_partition(service, claim, is_early):
    liar = is_early and service.device("liar", **claim)
    devices = service.fleet(2)
    service.roll_out()
    assert update_all([liar or service.device("liar", **claim), *devices]) == devices
    assert signed(service) == [("meter", "model", sha(2), 1)]


def test_a_pin_from_before_the_first_status_waits_if_the_product_is_in_doubt(service):
    service.device("honest")
    service.post("/v1/devices", {"name": "new"})
    service.put("/v1/devices/new/pin", {"model": "digits", "version": "2"})
    api = Caller(service.http, service.post("/v1/devices/new/token")["token"])
    liar = Device(service, api, "new", product="lock")
    liar.send_status()
    assert liar.poll() is None and not signed(service)


def test_a_superseded_version_is_not_signed_again_above_its_successor(service):
    devices = service.fleet(2)
    completed(service, devices, 2)
    service.post(f"{completed(service, devices, 3)}/pause")
    liar = service.device("liar")
    liar.floor = 2
    liar.send_status()
    assert liar.poll() is None and len(signed(service)) == 2


def test_a_roll_back_without_a_way_says_what_to_sign_or_push(start):
    service, key, upload = offline(start, (2, 2))
    devices = [service.device("a", key=key), service.device("b", key=key, runs=9)]
    dry = service.post("/v1/rollouts/dry-run", plan())
    assert sorted(group["code"] for group in dry["no_way_back"]) == ["missing", "release"]
    rollout = completed(service, devices, 2)
    reasons = {g["code"]: g["reason"] for g in service.post(f"{rollout}/roll-back")["stranded"]}
    assert f"sign version {sha(1)[:12]}" in reasons["release"] and "above 2" in reasons["release"]
    assert f"version {sha(9)[:12]}: push it" in reasons["missing"]
    upload(1, 3)
    assert update_all(devices) == devices[:1]


def test_the_same_bytes_in_another_model_leave_the_way_back_open(start):
    service = start()
    service.post("/v1/models/digts/versions", content=blob(2).data, label="slip")
    service.push(1)
    service.push(2, label="2.0")
    devices = service.fleet(3)
    assert service.post("/v1/rollouts/dry-run", plan(2))["no_way_back"] == []
    rollout = completed(service, devices, 2)
    (shown,) = service.get("/v1/fleet")["versions"]
    assert (shown["model"], shown["label"]) == ("digits", "2.0")
    service.push(3)
    assert service.post("/v1/rollouts/dry-run", plan(3))["sources"][0]["label"] == "2.0"
    assert service.post(f"{rollout}/roll-back")["stranded"] == []
    assert running(update_all(devices)) == [1, 1, 1]


def test_a_copy_in_another_model_vouches_for_no_claim(start):
    service = start()
    for number in 5, 2:
        service.post("/v1/models/other/versions", content=blob(number).data)
    service.push(2)
    rollout = completed(service, [service.device(runs=5)], 2)
    assert service.post(f"{rollout}/roll-back")["stranded"][0]["code"] == "claimed"


def way_back(service, rollout):
    progress = counted(service, rollout, 600)["progress"]
    return [progress[name] for name in ("rolled_back", "returning", "stranded")]


def test_devices_that_a_later_roll_back_returned_count_in_their_version_s_roll_back(service):
    devices = [*service.fleet(3), service.device("new", runs=2)]
    first, second = completed(service, devices, 2), completed(service, devices, 3)
    service.post(f"{second}/roll-back")
    assert running(update_all(devices)) == [2] * 4
    (stranded,) = service.post(f"{first}/roll-back")["stranded"]
    assert (stranded["code"], stranded["examples"]) == ("no-way-back", ["new"])
    assert (way_back(service, first), way_back(service, second)) == ([0, 3, 1], [4, 0, 0])
    update_all(devices[:2])
    while devices[2].update("failed"):
        pass
    assert running(devices) == [1, 1, 2, 2] and way_back(service, first) == [2, 0, 2]
    assert any("retry rollout 2" in group["reason"] for group in service.get(first)["stranded"])
    service.post(f"{second}/retry")
    update_all(devices)
    assert (way_back(service, first), way_back(service, second)) == ([3, 0, 1], [4, 0, 0])
    service.post(f"{first}/roll-back", {"to": sha(1)})
    assert running(update_all(devices)) == [1] and way_back(service, first) == [4, 0, 0]


def test_a_device_that_went_back_still_counts_after_it_is_flashed_at_a_bench(service):
    devices = service.fleet(2)
    service.post(f"{(rollout := completed(service, devices, 2))}/roll-back")
    update_all(devices)
    devices[0].model = blob(3).data
    devices[0].send_status()
    assert way_back(service, rollout) == [2, 0, 0]
