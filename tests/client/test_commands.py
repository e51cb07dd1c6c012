"""The service's commands, against the real service."""

import os
from pathlib import Path

import pytest

from blobtool.delta import apply
from blobtool.release import PrivateKey
from service.fleet.holds import hold_fleet
from tests.client.live import as_json, as_operator, refused, typed
from tests.service.harness import MODEL, blob, sha, update_all
from tests.support import ROOT, assert_refused, run


def push(*numbers):
    for number in numbers:
        Path(f"v{number}.blob").write_bytes(blob(number).data)
        typed(f"blobtool push v{number}.blob -m digits --label r{number}")


def test_the_registry(live):
    assert "no model yet" in typed("blobtool models").stdout
    Path("v1.tflite").write_bytes(MODEL)
    first = as_json("blobtool push v1.tflite -m digits --metric accuracy=0.9 --notes 'a & b'")
    assert (first["sha256"], first["metrics"], first["notes"]) == (
        sha(1),
        {"accuracy": 0.9},
        "a & b",
    )
    push(1, 2)
    assert as_json("blobtool models")[0]["versions"] == 2
    edited = as_json("blobtool versions edit digits r1 --metric f1=0.5")
    assert edited["metrics"] == {"accuracy": 0.9, "f1": 0.5}
    assert sha(1) in typed("blobtool versions show digits 2").stdout

    typed("blobtool versions download digits 1 -o old.blob")
    typed("blobtool versions download digits --base r1 -o p.patch")
    patch = Path("p.patch").read_bytes()
    assert apply(Path("old.blob").read_bytes(), patch) == blob(2).data
    assert f"Patch: {len(patch):,} bytes" in typed("blobtool versions compare digits 1 2").stdout

    typed("blobtool versions retire digits 1")
    assert "retired" in typed("blobtool versions list digits").stdout.splitlines()[2]
    assert "Would remove 1 version" in typed("blobtool gc --dry-run").stdout
    assert as_json("blobtool gc")["versions"] == [sha(1)]
    assert [version["number"] for version in as_json("blobtool versions list digits")] == [2]
    assert sha(1)[:12] in typed("blobtool audit --action version.added").stdout


def test_bad_input_and_wrong_usage(live, monkeypatch):
    Path("notes.txt").write_text("hello")
    refused("blobtool push notes.txt -m digits", "notes.txt")
    refused("blobtool push absent.tflite -m digits", "cannot read")
    assert live.count("/versions") == 0
    push(1)
    refused("blobtool push v1.blob -m 'no spaces'", "name")
    refused("blobtool versions show digits 7", "7")
    refused("blobtool rollouts start digits --phases 50,10", "includes the earlier")
    refused("blobtool rollouts start digits --phases 10,200", "phase 2 percent")
    refused("blobtool rollouts start digits --window '22:00-06:00 Mars'", "time zone")
    refused("blobtool devices add a --tag x=y", "tag 1 `x=y`")
    refused(f"blobtool gc --token {live.token('viewer')}", "viewer")
    refused("blobtool fleet --token bt_wrong", "token")
    for options in "--soak 10", "--tag ''", "--where region", "--token a --token-file b":
        typed(f"blobtool rollouts start digits {options}", code=2)
    assert as_json("blobtool rollouts list") == []
    assert_refused(run("blobtool", "devices", "show", "a\x1b[2J"), "a\\x1b[2J")
    for variable in "BLOBTOOL_TOKEN_FILE", "BLOBTOOL_SERVER":
        monkeypatch.delenv(variable)
        assert variable in typed("blobtool fleet", code=2).stderr


def test_devices(live):
    push(1, 2)
    door, _ = live.service.device("door"), live.service.device("tiny", partition={"slot_size": 99})
    Path("in.csv").write_bytes("Name;Tags;Region\r\ndoor;lab;eu\r\ngate;;us\r\n".encode("utf-16"))
    assert "1 added, 1 updated" in typed("blobtool devices import in.csv").stdout
    refused("blobtool devices tag door dor --add wrong", "dor")
    changed = as_json("blobtool devices tag door gate --add a,b --remove lab --set floor=2")
    assert [device["tags"] for device in changed] == [["a", "b"]] * 2
    assert changed[0]["attributes"] == {"region": "eu", "floor": "2"}
    typed("blobtool devices export -o out.csv")
    assert as_json("blobtool devices import out.csv")["unchanged"] == 3

    refused("blobtool devices pin door tiny -m digits", "stopped at tiny", "cannot run")
    assert f"pinned to {sha(2)[:12]}" in typed("blobtool devices list --tag a").stdout
    door.update()
    assert [d["name"] for d in as_json("blobtool devices list --runs digits:r2")] == ["door"]
    assert "confirmed" in typed("blobtool devices history door").stdout
    assert sha(2) in typed("blobtool devices show door").stdout
    assert as_json("blobtool devices unpin door")[0]["partitions"][0]["pinned"] is None
    assert "3 devices" in typed("blobtool fleet").stdout
    cut = typed("blobtool devices list --limit 1")
    assert len(cut.stdout.splitlines()) == 2 and "--limit 0" in cut.stderr

    token = typed("blobtool devices token gate").stdout.strip()
    assert as_json(f"blobtool tokens whoami --token {token}") == {"name": "gate", "role": "device"}
    typed("blobtool devices revoke gate")
    refused(f"blobtool tokens whoami --token {token}")
    assert not as_json("blobtool devices reinstate gate")[0]["revoked"]
    live.token("gateway", "hall")
    assert as_json("blobtool devices move gate --gateway hall")[0]["gateway"] == "hall"
    typed("blobtool devices remove gate tiny")
    assert len(as_json("blobtool devices list")) == 1


def test_the_audit_log_shows_only_what_was_done(live):
    def details(action):
        lines = typed(f"blobtool audit --action {action}").stdout.splitlines()
        return [line[lines[0].index("detail") :] for line in reversed(lines[1:])]

    push(1, 2)
    live.service.device("door")
    typed("blobtool devices pin door -m digits")
    typed("blobtool devices pin door -m digits --force")
    new = sha(2)[:12]
    assert details("device.pinned") == [
        f"partition=model, sha256={new}, builds=({new})",
        f"partition=model, sha256={new}, was={new}, builds=({new}), force=yes",
    ]
    typed("blobtool devices tag door --add a,b --set site=eu")
    typed("blobtool devices tag door --remove a,b")
    assert details("device.changed") == [
        "tags=(a, b), attributes=(site=eu), was=(tags=(), attributes=())",
        "tags=(), was=(tags=(a, b))",
    ]


def pass_without_readings(live):
    live.recount(1)
    refused("blobtool rollouts watch 1 --timeout 0", "waiting for readings of confidence")
    typed("blobtool rollouts approve 1")


def test_a_rollout_from_its_dry_run_to_its_roll_back(live):
    push(1, 2)
    fleet = live.service.fleet(4, tags=["lab"])
    live.service.device("tiny", tags=["lab"], partition={"slot_size": 99})
    start = "blobtool rollouts start digits r2 --tag lab --phases 25%,100% --soak 0 --approval"
    dry = typed(f"{start} --dry-run").stdout
    assert "4 would update" in dry and "1 device cannot (tiny)" in dry and "1 / 4" in dry

    plan = as_json(f"{start} --guard confidence:higher:5% --halt-failed 30 --silence 2h")["plan"]
    halt = plan["halt"]
    assert (halt["failed_percent"], halt["silence_seconds"]) == (30, 7200)
    assert halt["metrics"][0]["tolerance_percent"] == 5
    assert as_json("blobtool rollouts pause 1")["state"] == "paused"
    refused("blobtool rollouts approve 1", "paused")
    typed("blobtool rollouts resume 1")
    assert len(update_all(fleet)) == 1
    pass_without_readings(live)
    refused("blobtool rollouts watch 1", "awaiting approval")
    typed("blobtool rollouts approve 1")
    fleet[1].update("reverted")
    refused("blobtool rollouts watch 1", "halted", "reverted")
    assert "d1" in typed("blobtool rollouts attempts 1 --state reverted").stdout
    typed("blobtool rollouts retry 1")
    assert len(update_all(fleet)) == 3
    pass_without_readings(live)
    assert "4 of 4 confirmed" in typed("blobtool rollouts watch 1").stdout

    typed("blobtool rollouts abort 1")
    typed("blobtool rollouts roll-back 1")
    assert {device.active for device in update_all(fleet)} == {sha(1)}
    assert "rolled back" in typed("blobtool rollouts list").stdout


def test_what_an_operator_is_told_about_a_halt_a_roll_back_and_pins(live):
    def said(line):
        return typed(f"blobtool {line}").stdout

    push(1, 2)
    old, new = f"{sha(1)[:12]} (r1)", f"{sha(2)[:12]} (r2)"
    good, bad = live.service.fleet(2)
    live.service.device("tiny", partition={"slot_size": 99})
    assert said("devices unpin d0") == "d0 was not pinned.\n"
    said("rollouts start digits r2 --phases 100")
    assert not typed("blobtool devices pin d0 -m digits --version r1").stderr
    fate = f"It gets {new} when rollout 1 reaches it"
    assert said("devices unpin d0") == f"d0 is unpinned. {fate}.\n"
    live.recount(1)
    assert good.update() and bad.update("reverted")
    refused("blobtool rollouts watch 1", "halted")
    assert said("fleet --resume").splitlines()[:3] == [
        "Nothing was paused by a restore.",
        "3 devices: 1 failing, 0 silent, 1 blocked",
        "Rollout 1 is halted. `blobtool rollouts show 1` says why.",
    ]
    assert new in said("rollouts list") and new in said("devices list d0")
    assert f"{sha(2)} (r2)" in said("devices show d0")

    assert "0 taken back to what each ran before, 1 still to go" in said("rollouts roll-back 1")
    warned = typed("blobtool devices pin d0 -m digits --version r2").stderr
    assert "rolled back in rollout 1" in warned
    assert f"goes back to {old}, because rollout 1 was rolled back" in said("devices unpin d0")
    good.update()
    live.recount(1)
    refused("blobtool rollouts watch 1", "rollout 1 was rolled back", "1 taken back", "0 still")
    with live.service.context.writing() as tx:
        hold_fleet(tx)
    assert said("fleet --resume").startswith("Resumed the roll-back of rollout 1.\n")


def test_the_dry_run_of_an_order_speaks_of_the_order(live):
    push(1, 2)
    retired = PrivateKey.generate().public.id
    live.service.device("two-keys", key_ids=[retired, live.key.id])
    live.service.device("one-key")
    typed("blobtool rollouts start digits r2")
    assert typed(f"blobtool rollouts start --retire-key {retired} --dry-run").stdout == (
        "2 devices in the target: 1 would retire the key, 1 without that key, 0 pinned, "
        "0 cannot take the order.\n"
        "Product: meter. Partition: all.\n"
        "Devices by the end of each phase: 1 / 1 / 1.\n"
        "A device never trusts a retired key again. This cannot be rolled back.\n"
        "Nothing was started.\n"
    )
    cleared = typed("blobtool rollouts start --clear --dry-run").stdout
    assert "2 would be cleared, 0 already clear" in cleared and "older rollouts: 1" in cleared


def test_a_push_warns_of_other_inputs_or_outputs(live):
    def warnings(name):
        Path(name).write_bytes((ROOT / "examples" / name).read_bytes())
        return typed(f"blobtool push {name} -m digits").stderr

    assert not warnings("digits-int8-v1.tflite") and not warnings("digits-int8-v2.tflite")
    assert "inputs or outputs differ from its parent's: input 0" in warnings("digits-v1.tflite")


def test_tokens_and_webhooks(live):
    typed("blobtool tokens create ci --role publisher --expires 30d -o ci.token")
    assert os.name == "nt" or Path("ci.token").stat().st_mode & 0o077 == 0
    assert "publisher" in typed("blobtool tokens whoami --token-file ci.token").stdout
    refused("blobtool tokens create other --role admin -o ci.token", "exists")
    refused("blobtool tokens create other --role admin -o absent/ci.token", "cannot write")
    refused("blobtool tokens create other --role admin -o new.token --token-file ci.token")
    assert not Path("new.token").exists() and "other" not in typed("blobtool tokens list").stdout
    typed("blobtool tokens revoke ci")
    refused("blobtool tokens whoami --token-file ci.token")

    live.stop_worker()
    refused("blobtool webhooks add nonsense", "url")
    hook = as_json(f"blobtool webhooks add {live.url}/hook --event 'version.*' -o hook.secret")
    assert Path("hook.secret").read_text().strip() == hook["secret"]
    push(1)
    assert "pending" in typed("blobtool webhooks deliveries 1").stdout
    assert "version.*" in typed("blobtool webhooks list").stdout
    typed("blobtool webhooks remove 1")
    assert as_json("blobtool webhooks list") == []
    typed("blobtool releases key -o service.pub")
    assert Path("service.pub").read_bytes() == Path("data/signing.pub").read_bytes()


def test_releases_that_are_signed_offline(tmp_path, monkeypatch):
    with as_operator(tmp_path, monkeypatch, signing="offline") as live:
        push(1)
        typed("blobtool keygen -o factory")
        typed("blobtool sign v1.blob --key factory.pem --product door --sequence 7 -o v1.release")
        refused("blobtool releases push factory.pem", "factory.pem")
        assert live.count("/releases") == 0
        assert as_json("blobtool releases push v1.release")["sequence"] == 7
        assert "publisher" in typed("blobtool releases list").stdout


@pytest.mark.parametrize(
    "group", ["versions", "devices", "rollouts", "tokens", "webhooks", "releases"]
)
def test_every_subcommand_has_an_example_and_json(group):
    commands = typed(f"blobtool {group} --help").stdout.partition("Commands:")[2]
    for line in (line for line in commands.splitlines() if line[2:3].strip()):
        shown = typed(f"blobtool {group} {line.split()[0]} --help").stdout
        assert f"Example: blobtool {group} {line.split()[0]}" in shown and "--json" in shown
