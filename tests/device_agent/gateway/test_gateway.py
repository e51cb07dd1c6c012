"""The gateway between the real service and the real C receiver."""

from pathlib import Path

import pytest

from blobtool.api.rollouts import Phase, RolloutPlan
from blobtool.errors import BlobtoolError
from blobtool.update import StatusCode
from device_agent.gateway import installing
from device_agent.link import Refused, Session
from device_agent.sim import serve_in_thread
from tests.client.live import as_json, refused, typed
from tests.device_agent.gateway.site import OUTAGE
from tests.service.harness import blob, sha
from tests.service.servers import wait_until


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr("device_agent.gateway.visits.FIRST_WAIT", 0.1)
    monkeypatch.setattr("device_agent.gateway.visits.LONGEST_WAIT", 0.5)


def roll_out(site, number):
    plan = RolloutPlan(model="digits", version=sha(number), phases=[Phase(percent=100)])
    return site.admin.rollouts.start(plan).id


def test_each_patch_is_downloaded_once_also_across_restarts(site):
    fleet = [site.plug(f"d{number}") for number in range(5)]
    fleet += [site.plug("empty", runs=None), site.plug("one-slot", slots=1)]
    roll_out(site, 2)
    visits = site.once(tags=["hall"])
    assert [visit.updates[0].kind for visit in visits] == ["delta"] * 5 + ["full", "delta"]
    fleet.append(site.plug("late"))
    site.once()
    assert {device.model() for device in fleet} == {blob(2).data}
    assert site.live.count("/d/u/") == 3
    assert len(list(site.admin.devices.list(active=sha(2), tags=["hall"]))) == 7


def test_each_partition_gets_its_own_version(site):
    device = site.plug("d", partitions=("wake", "command"))
    site.pin("d", 2, "wake")
    site.pin("d", 3, "command")
    (visit,) = site.once()
    assert visit.active == {"wake": sha(2), "command": sha(3)}
    assert (device.model("wake"), device.model("command")) == (blob(2).data, blob(3).data)


def test_a_failed_self_test_is_reported_in_words_and_not_repeated(site):
    device = site.plug("d")
    device.self_test = lambda model: False
    site.pin("d", 2)
    assert "self-test" in site.once()[0].problem
    assert site.once()[0].updates == []
    assert "self-test" in next(site.admin.devices.history("d")).error
    assert (site.history("d"), device.model()) == ([("delta", "reverted")], blob(1).data)


@pytest.mark.parametrize(
    ("code", "history"),
    [
        (StatusCode.PATCH, [("delta", "failed"), ("full", "confirmed")]),
        (StatusCode.HELD, [("delta", "confirmed")]),
    ],
)
def test_a_refused_delta_gives_way_to_the_full_image_but_a_busy_device_is_no_failure(
    site, monkeypatch, code, history
):
    def refuse_once(*_):
        monkeypatch.setattr(Session, "send", send)
        raise Refused(code, code.words)

    device, send = site.plug("d"), Session.send
    site.pin("d", 2)
    monkeypatch.setattr(Session, "send", refuse_once)
    assert bool(site.once()[0].problem) == (code == StatusCode.HELD)
    site.once()
    assert (site.history("d"), device.model()) == (history, blob(2).data)


def test_a_pulled_cable_is_no_failure(site):
    device = site.plug("d", runs=None)
    site.pin("d", 2)
    site.on_connect = lambda port: port.unplug_after(2000)
    assert "went away" in site.once()[0].problem
    site.on_connect = lambda port: None
    assert site.once()[0].problem is None
    assert (site.history("d"), device.model()) == ([("full", "confirmed")], blob(2).data)


@pytest.mark.parametrize(("passes", "state"), [(True, "confirmed"), (False, "reverted")])
def test_a_long_trial_is_settled_at_a_later_visit(site, monkeypatch, passes, state):
    monkeypatch.setattr(installing, "_VERDICT_SECONDS", 1)
    device = site.plug("d")
    device.stop_at, device.self_test = "trial", lambda model: passes
    site.pin("d", 2)
    site.once()
    assert site.history("d") == [("delta", "trial")]
    device.stop_at = "confirmed"
    device.settle()
    site.once()
    assert site.history("d") == [("delta", state)]


def test_reports_outlive_an_outage_a_restart_and_their_device(site):
    def go_down(model):
        site.live.intercept = lambda request: OUTAGE
        return False

    site.plug("d").self_test = go_down
    site.pin("d", 2)
    assert "is down" in site.once()[0].error
    assert site.undelivered() == ["trial", "reverted"]
    del site.devices["sim://d"]
    with site.running("sim://d"):
        wait_until(lambda: "waiting for the service" in site.log[-1])
        site.live.intercept = lambda request: None
        wait_until(lambda: not site.undelivered())
    assert site.history("d") == [("delta", "reverted")]


def test_a_report_for_a_removed_device_is_dropped_and_the_device_returns(site):
    site.plug("d").self_test = lambda model: site.admin.devices.remove("d") or True
    site.pin("d", 2)
    assert site.once()[0].problem is None
    assert site.undelivered() == []
    assert site.admin.devices.get("d").partitions[0].active == sha(2)


def test_running_it_waits_out_outages_and_absent_devices_and_says_so_once(site):
    first = site.plug("first")
    with site.running("sim://first", "sim://later"):
        wait_until(lambda: site.live.count("/d/poll"))
        site.live.intercept = lambda request: OUTAGE
        asked = len(site.live.requests)
        wait_until(lambda: len(site.live.requests) > asked + 2)
        site.live.intercept = lambda request: None
        number, later = roll_out(site, 2), site.plug("later")
        wait_until(lambda: site.admin.rollouts.get(number).progress.confirmed == 2)
    assert first.model() == later.model() == blob(2).data
    assert sum("is down" in line for line in site.log) == 1
    assert sum("cannot open" in line for line in site.log) == 1


def test_stopping_interrupts_a_transfer_and_the_next_start_finishes_it(site, monkeypatch):
    def stop_first(session, *arguments):
        gateway.stop()
        return send(session, *arguments)

    device, send = site.plug("d", runs=None), Session.send
    site.pin("d", 2)
    gateway = site.gateway()
    monkeypatch.setattr(Session, "send", stop_first)
    assert gateway.run_once()[0].updates[0].state == "interrupted"
    monkeypatch.setattr(Session, "send", send)
    site.once()
    assert device.model() == blob(2).data


def test_two_boards_with_one_id_are_not_taken_for_each_other(site):
    site.devices["sim://twin"] = site.plug("d")
    site.plug("d")
    with site.running():
        wait_until(lambda: any("both called d" in line for line in site.log))
    site.log.clear()
    assert [bool(visit.error) for visit in site.once(concurrency=1)] == [False, True]


def test_readings_halt_a_rollout(site):
    fleet = [site.plug(f"d{number}") for number in range(2)]
    for device in fleet:
        device.metrics = {"confidence": 0.9}
    halt = {"metrics": [{"name": "confidence", "better": "higher", "min_devices": 1}]}
    plan = RolloutPlan(model="digits", version=sha(2), phases=[Phase(percent=50)], halt=halt)
    site.once()
    number = site.admin.rollouts.start(plan).id
    site.once()
    (updated,) = [device for device in fleet if device.model() == blob(2).data]
    updated.metrics = {"confidence": 0.5}
    site.once()
    wait_until(lambda: site.admin.rollouts.get(number).state == "halted")
    assert "0.5 on the new version and 0.9" in site.admin.rollouts.get(number).reason


def test_a_wrong_token_says_how_to_get_the_right_one(site):
    site.token = site.live.service.token
    with pytest.raises(BlobtoolError, match="--role gateway"):
        site.gateway(["sim://d"]).run()


def test_the_command_over_tcp_with_a_file_that_wins_over_the_environment(site):
    device = site.plug("d")
    roll_out(site, 2)
    Path("etc").mkdir()
    Path("etc/hall.token").write_text(site.token)
    with serve_in_thread(device) as port:
        settings = 'token_file = "hall.token"\nstate = "state"\n'
        Path("etc/g.toml").write_text(f'{settings}[[device]]\nport = "{port}"\nname = "door"\n')
        command = "blob-agent gateway --config etc/g.toml --once"
        assert f"door: runs {sha(2)[:12]}" in typed(command).stdout
        visits = as_json(f"{command} --port door={port} --port ./absent", code=1)["devices"]
        assert [bool(visit["error"]) for visit in visits] == [False, True]
        refused(f"{command} --token-file data/admin.token", "--role gateway")
    assert device.model() == blob(2).data and Path("etc/state/journal.db").exists()
    typed("blob-agent gateway --once", code=2)
