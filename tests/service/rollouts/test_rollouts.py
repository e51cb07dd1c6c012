import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from service.fleet import watch
from tests.service.harness import blob, plan, refused, sha, update_all


@pytest.fixture
def service(service):
    service.push(1, 2, 3)
    return service


def standing(service, rollout, seconds=30):
    service.tick(seconds)
    answer = service.get(rollout)
    return answer["state"], answer["phase"]


def progress(service, rollout, *names):
    service.tick()
    return [service.get(rollout)["progress"][name] for name in names]


def test_phases_soak_wait_for_approval_and_take_in_late_devices(service):
    devices = service.fleet(10)
    phases = [{"percent": 20, "soak_seconds": 600}, 50, {"percent": 100, "approval": True}]
    rollout = service.roll_out(phases=phases)
    assert len(update_all(devices)) == 2
    assert standing(service, rollout) == standing(service, rollout, 500) == ("running", 1)
    assert not update_all(devices)
    assert standing(service, rollout, 100) == ("running", 2)
    assert len(update_all(devices)) == 3
    assert standing(service, rollout) == ("awaiting_approval", 2) and not update_all(devices)
    service.post(f"{rollout}/approve")
    assert len(update_all(devices)) == 5
    assert standing(service, rollout) == ("completed", 3)
    assert service.device("late").update()["sha256"] == sha(2)
    assert progress(service, rollout, "target", "confirmed", "on_version") == [11, 11, 11]


def test_the_dry_run_counts_what_then_happens(service):
    able = [*service.fleet(3), service.device("on-3", runs=3), service.device("stranger", runs=9)]
    unable = [
        service.device("small", partition={"slot_size": 100}),
        service.device("plain", operators=["ADD"]),
        service.device("current", runs=2),
        service.device("pinned"),
    ]
    service.pin(unable[-1], 1)
    service.post("/v1/devices", {"name": "boxed"})
    assert service.post("/v1/rollouts/dry-run", plan())["pending"] == 3
    service.run_jobs()
    dry = service.post("/v1/rollouts/dry-run", plan(phases=[30, 100]))
    counts = [dry[key] for key in ("target", "current", "pinned", "eligible", "pending", "phases")]
    assert counts == [10, 1, 1, 5, 0, [2, 5]]
    sources = {(source["sha256"], source["kind"], source["devices"]) for source in dry["sources"]}
    assert sources == {(sha(1), "delta", 3), (sha(3), "delta", 1), (None, "full", 1)}
    reasons = {group["examples"][0]: group["reason"] for group in dry["incompatible"]}
    assert "slot holds 100" in reasons["small"] and "FULLY_CONNECTED" in reasons["plain"]
    assert "not reported" in reasons["boxed"] and not update_all(able)
    rollout = service.roll_out()
    assert update_all(able + unable) == able
    assert progress(service, rollout, "bytes_sent", "bytes_full") == [
        dry["bytes"],
        dry["bytes_full"],
    ]
    assert dry["bytes_full"] == 5 * len(blob(2).data)
    assert service.get("/v1/devices/small")["partitions"][0]["blocked"] == reasons["small"]
    assert service.post("/v1/rollouts/dry-run", plan(3))["overlaps"] == [1]


@pytest.mark.parametrize(
    ("target", "names"),
    [
        ({"tags": ["eu", "beta"]}, "a"),
        ({"any_tags": ["beta", "EU"], "exclude_tags": ["eu"]}, "c"),
        ({"attributes": {"site": "50%_x", "product": "meter"}}, "b"),
    ],
)
def test_polls_and_counts_agree_on_the_target(service, target, names):
    tags = {"a": ["eu", "beta"], "b": ["eu"], "c": ["EU"], "d": ["europe"]}
    devices = [service.device(name, tags=own) for name, own in tags.items()]
    service.patch("/v1/devices/b", {"attributes": {"site": "50%_x"}})
    rollout = service.roll_out(target=target)
    assert progress(service, rollout, "target") == [len(names)]
    assert "".join(device.name for device in update_all(devices)) == names


def test_reverts_halt_the_first_phase_and_a_retry_goes_on(service):
    devices = service.fleet(8)
    rollout = service.roll_out(phases=[25, 100])
    assert len(update_all(devices, "reverted")) == 2
    assert standing(service, rollout) == ("halted", 1) and not update_all(devices)
    assert "2 of 2 devices reverted" in service.get(rollout)["reason"]
    assert len(service.get(f"{rollout}/attempts", state="reverted")["items"]) == 2
    refused(service.send("POST", f"{rollout}/pause"), 409, "halted", "resume")
    service.post(f"{rollout}/retry")
    assert update_all(devices) == devices[:2]
    assert standing(service, rollout) == ("running", 2)
    assert progress(service, rollout, "offered", "reverted") == [2, 0]


def test_silence_halts_and_resuming_forgives_it(service):
    devices = service.fleet(4)
    rollout = service.roll_out(phases=[50, 100], halt={"silence_seconds": 300})
    devices[0].update()
    lost = devices[1].poll()
    assert standing(service, rollout) == ("running", 1)
    assert standing(service, rollout, 300) == ("halted", 1)
    assert devices[1].poll() is None
    service.post(f"{rollout}/resume")
    assert standing(service, rollout) == ("running", 2)
    assert devices[1].poll() == lost


def test_a_worse_metric_halts_and_rolls_back_under_a_new_sequence_number(service):
    devices = service.fleet(4)
    guard = {"name": "confidence", "better": "higher", "min_devices": 2}
    rollout = service.roll_out(phases=[50, 100], halt={"metrics": [guard], "roll_back": True})
    updated = update_all(devices)
    for device in devices:
        for at, value in (2, 0.6 if device in updated else 0.9), (1, 5.0):
            readings = {"sha256": device.active, "metrics": {"confidence": value}, "at": at}
            device.api.post("/v1/d/readings", readings)
    assert standing(service, rollout) == ("rolled_back", 1)
    assert "confidence is 0.6 on the new version and 0.9" in service.get(rollout)["reason"]
    assert update_all(devices) == updated and not update_all(devices)
    assert {(device.active, device.floor) for device in updated} == {(sha(1), 2)}
    assert updated[0].history()[-1] == ("rollback", "delta", "confirmed")
    assert progress(service, rollout, "on_version", "rolled_back") == [0, 2]


def test_retries_come_before_a_failure_counts(service):
    device = service.device()
    rollout = service.roll_out(retries=1)
    assert device.update("reverted") and standing(service, rollout) == ("running", 1)
    assert device.update("reverted") and device.poll() is None
    assert standing(service, rollout) == ("halted", 1)


def test_the_cap_and_the_window_hold_offers_back(service):
    devices = service.fleet(3)
    night = {"start": "22:00", "end": "04:00", "timezone": "Europe/Berlin"}
    service.roll_out(windows=[night], max_concurrent=2)
    assert not update_all(devices)
    service.tick(9 * 3600)
    offers = [device.poll() for device in devices]
    assert [bool(offer) for offer in offers] == [True, True, False]
    devices[0].report(offers[0], "confirmed")
    assert devices[2].poll()


def test_a_pause_lets_a_download_finish_and_an_abort_does_not(service):
    busy, idle, done = service.fleet(3)
    rollout = service.roll_out()
    done.update()
    offer = busy.poll()
    busy.report(offer, "downloading")
    service.post(f"{rollout}/pause")
    assert busy.poll() == offer and idle.poll() is None
    service.post(f"{rollout}/abort")
    assert not update_all([busy, idle, done])
    assert busy.history() == [("rollout", "delta", "cancelled")]


def test_the_newest_rollout_wins_and_a_pin_beats_it(service):
    beta, plain = service.device("beta", tags=["beta"]), service.device("plain")
    pinned, ahead = service.device("pinned"), service.device("ahead", tags=["beta"])
    service.pin(pinned, 1)
    older, newer = service.roll_out(2), service.roll_out(3, target={"tags": ["beta"]})
    assert progress(service, older, "eligible", "excluded") == [1, 3]
    assert update_all([ahead, plain, pinned]) == [ahead, plain]
    service.post(f"{newer}/abort")
    service.delete("/v1/devices/pinned/pin")
    update_all([beta, plain, pinned, ahead])
    assert [d.active for d in (beta, plain, pinned, ahead)] == [sha(2), sha(2), sha(2), sha(3)]


def test_roll_backs_chain_and_never_circle(service):
    device, rollouts = service.device(), []
    for version in 2, 3, 2:
        rollouts.append(service.roll_out(version))
        device.update()
    for rollout, version in zip(reversed(rollouts), (3, 1, 1), strict=True):
        service.post(f"{rollout}/roll-back")
        device.update()
        assert device.active == sha(version) and device.poll() is None


def test_a_device_that_had_no_model_needs_a_version_to_go_back_to(service):
    device = service.device(runs=None)
    rollout = service.roll_out()
    device.update()
    service.post(f"{rollout}/roll-back")
    assert device.poll() is None
    assert "no model before" in service.get("/v1/devices/d0")["partitions"][0]["blocked"]
    refused(service.send("POST", f"{rollout}/roll-back", {"to": "2"}), 422, "being rolled back")
    service.post(f"{rollout}/roll-back", {"to": "1"})
    assert device.update()["sha256"] == sha(1) and device.poll() is None


def test_a_deleted_device_gives_its_seat_back(service):
    devices = service.fleet(4)
    service.roll_out(phases=[25, 100])
    assert devices[0].poll() and not devices[1].poll()
    service.delete("/v1/devices/d0")
    service.tick()
    assert len(update_all(devices[1:])) == 1


def test_two_processes_never_overfill_a_phase(service, start):
    devices, twin = service.fleet(12), start(**service.settings)
    service.roll_out(phases=[25, 100])
    for device in devices[::2]:
        device.api.http = twin.http
    with ThreadPoolExecutor(12) as pool:
        offers = list(pool.map(lambda device: device.poll(), devices * 2))
    assert len({offer["attempt"] for offer in offers if offer}) == 3
    assert len(service.get("/v1/releases")["items"]) == 1


def test_two_processes_never_advance_a_phase_twice(service, start, monkeypatch):
    devices, twin = service.fleet(4), start(**service.settings)
    rollout = service.roll_out(phases=[25, 26, 27, 100])
    update_all(devices)
    both_counted, count = threading.Barrier(2), watch.evidence_in
    monkeypatch.setattr(watch, "evidence_in", lambda *a: (count(*a), both_counted.wait(60))[0])
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(watch.recount, [service.context, twin.context], [1, 1]))
    assert service.get(rollout)["phase"] == 2
    assert service.actions().count("rollout.advanced") == 1


@pytest.mark.parametrize("told", ["report", "trial status", "nothing"])
def test_one_slot_that_drops_a_trial_gets_its_old_model_back_in_a_halt(service, told):
    device = service.device(partition={"slots": 1, "window": 4096, "staging_size": 4096})
    rollout = service.roll_out()
    offer, device.model = device.poll(), None
    if told == "report":
        device.report(offer, "reverted")
    if told == "trial status":
        device.send_status(trial=sha(2))
    device.send_status(last_failure={"code": 1, "sha256": sha(2)})
    assert standing(service, rollout) == ("halted", 1)
    assert device.update()["sha256"] == sha(1) and device.poll() is None
    assert device.history() == [("rollout", "delta", "reverted"), ("rollback", "full", "confirmed")]
    service.post(f"{rollout}/retry")
    assert device.update()["sha256"] == sha(2)
    assert standing(service, rollout) == ("completed", 1)
