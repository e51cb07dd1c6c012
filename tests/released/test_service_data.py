"""The release's data folder and its backups carry on under today's service."""

import base64
import hmac
import json
from contextlib import ExitStack
from copy import deepcopy
from types import SimpleNamespace

import pytest

from tests.released import build as released
from tests.released.fleet import PACE, VERSIONS, leave_in_mid_rollout, webhook_listener
from tests.service.servers import Postgres, wait_until
from tests.support import run
from tests.system.processes import Api, as_variables, clean_environment

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def left(request, tmp_path_factory):
    """What the release had stored when it was killed, and a backup that it took just before."""
    folder = tmp_path_factory.mktemp("released")
    data, backup = folder / "data", folder / "backup.zip"
    is_postgres = request.param == "postgres"
    database = request.getfixturevalue("postgres").new_database() if is_postgres else {}
    with ExitStack() as running:
        listener = running.enter_context(webhook_listener())
        with Api(data, released=True, **PACE, **database) as api:
            fleet = leave_in_mid_rollout(api.url, api.token_file, listener)
            environment = clean_environment(**as_variables(database))
            saved = released.run(
                "blob-service", "backup", "--data", data, "-o", backup, env=environment
            )
            assert saved.returncode == 0, saved.stderr
            records = fleet.records()
            listener.status = 500  # So that a delivery is still owed.
            fleet.push(5)
        listener.status = 204
        yield SimpleNamespace(
            data=data,
            database=database,
            backup=backup,
            fleet=fleet,
            records=records,
            listener=listener,
        )


def test_the_data_folder_carries_on_in_mid_rollout(left):
    fleet = deepcopy(left.fleet)
    left.listener.heard.clear()
    with Api(left.data, **PACE, **left.database) as api:
        fleet.move_to(api.url)
        assert_holds(fleet.records(), left.records)
        assert fleet.devices["mid-2"].poll() == fleet.half_offer | {"action": "install"}
        assert_carries_on(fleet, left.listener)


def test_a_backup_restores_into_the_other_database_and_carries_on(left, tmp_path, request):
    fleet, data = deepcopy(left.fleet), tmp_path / "data"
    database = {} if left.database else request.getfixturevalue("postgres").new_database()
    environment = clean_environment(**as_variables(database))
    restored = run("blob-service", "restore", left.backup, "--data", data, env=environment)
    assert restored.returncode == 0, restored.stderr
    left.listener.heard.clear()
    with Api(data, **PACE, **database) as api:
        fleet.move_to(api.url)
        # A restore may pause rollouts, and so change what a device is blocked by.
        assert_holds(fleet.records(), left.records, but={"state", "blocked"})
        let_it_offer_again(fleet)
        fleet.push(5)
        assert_carries_on(fleet, left.listener)


def let_it_offer_again(fleet):
    for rollout in fleet.admin("GET", "/v1/rollouts", params={"state": "paused"})["items"]:
        fleet.admin("POST", f"/v1/rollouts/{rollout['id']}/resume")
    fleet.admin("POST", "/v1/rollouts/2/roll-back")
    for name in "pinned-1", "pinned-2", "outsider":
        fleet.pin(name, 2)


def assert_holds(now, before, but=frozenset(), where=""):
    """All that was there is there. Objects may have more keys, and lists more items."""
    if isinstance(before, dict):
        for key in before.keys() - but:
            assert_holds(now[key], before[key], but, f"{where}/{key}")
    elif isinstance(before, list) and before and isinstance(before[0], dict):
        key = next((key for key in ("id", "sha256", "name") if key in before[0]), None)
        if key:
            now = [item for old in before for item in now if item[key] == old[key]]
        for number, (item, old) in enumerate(zip(now, before, strict=True)):
            assert_holds(item, old, but, f"{where}/{number}")
    else:
        assert now == before, where


def assert_carries_on(fleet, listener):
    admin, devices = fleet.admin, fleet.devices
    whoami = {
        name: http.send("GET", "/v1/whoami").status_code for name, http in fleet.tokens.items()
    }
    assert whoami == {"reader": 200, "hall": 200, "revoked": 401}
    for blob in VERSIONS.values():
        assert admin.send("GET", f"/v1/blobs/{blob.sha256}").content == blob.data

    # Phase 1 is full until its second device has answered.
    idle = "done-1", "done-2", "back-1", "mid-1", "mid-3", "mid-4", "pinned-1"
    assert [name for name in idle if devices[name].poll()] == []
    assert devices["mid-2"].update(fleet.half_download) == 4
    due = {"mid-3": 4, "mid-4": 4, "back-2": 1, "pinned-2": 2, "outsider": 2}
    assert {name: devices[name].update() for name in due} == due
    wait_until(lambda: admin.rollout_is(3, "completed"))
    assert admin("GET", "/v1/rollouts/3")["progress"]["confirmed"] == 4
    wait_until(lambda: admin.rollout_is(1, "completed"))
    assert admin.rollout_is(2, "rolled_back")
    assert [name for name, device in devices.items() if device.poll()] == []

    # It still knows what each device ran before, and signs above the release's numbers.
    admin("POST", "/v1/rollouts/3/roll-back")
    assert [devices[f"mid-{n}"].update() for n in (1, 2, 3, 4)] == [1] * 4
    assert_told_of(listener, fleet.webhook_secret, VERSIONS[5].sha256)


def assert_told_of(listener, secret, sha256):
    def told():
        return [
            (h, body)
            for h, body in listener.heard
            if json.loads(body)["detail"]["sha256"] == sha256
        ]

    headers, body = wait_until(told)[0]
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    digest = hmac.digest(base64.b64decode(secret.removeprefix("whsec_")), signed, "sha256")
    assert headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"
