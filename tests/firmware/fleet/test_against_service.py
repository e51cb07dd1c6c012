"""The C fleet client and the real service, over sockets, with faults at every step."""

import itertools
import socket
import struct
import threading
import time
import zlib
from contextlib import closing
from dataclasses import replace

import httpx
import pytest
import uvicorn
from sqlalchemy import select

from blobtool.blob import load_blob, pack
from blobtool.export import divide
from blobtool.model import read_model
from blobtool.release import PrivateKey, PublicKey, Release, sign
from blobtool.update import EncryptionKey, is_encrypted
from device_agent.link import Session
from device_agent.sim import DeviceSpec, FleetSpec, PartitionSpec, PowerCut, SimDevice
from device_agent.sim.fleet import FleetAnswer, HttpCarrier, take_turn
from service.fleet.tables import ReadingRow
from tests.service.harness import MODEL, Service, blob, refused, sha
from tests.support import ROOT
from tests.system.processes import Process

FAULTS = "lost request", "lost answer", "half an answer", "reset before the answer", "reset after"


class Fleet:
    """The service on a loopback port. Its clock and its jobs move when a device waits."""

    def __init__(self, service, url):
        self.service, self.url, self.said = service, url, []
        self.token = service.caller("enrolment").token
        self.key = PublicKey.parse(service.get("/v1/signing-key")["public_key"].encode())
        self.carry = HttpCarrier(url, None, self.said.append)
        self._names = (f"d{number}" for number in itertools.count())

    def device(self, slots=2, builtin=None, **changes):
        partition = PartitionSpec(slot_size=32768, slots=slots, local_size=32768, builtin=builtin)
        fleet = FleetSpec(next(self._names), self.token, range_size=4096)
        spec = DeviceSpec("meter", (partition,), keys=(self.key,), fleet=fleet)
        device = SimDevice(replace(spec, **changes))
        device.name, device.now, device.requests, device.trials = fleet.name, 0.0, 0, []
        device.passes = True

        def self_test(_):
            device.trials.append(self.history(device)[-1])
            return device.passes

        device.self_test = self_test
        return device

    def history(self, device):
        items = self.service.get(f"/v1/devices/{device.name}/history", limit=5)["items"]
        return [item["state"] for item in reversed(items)]

    def partition(self, device):
        return self.service.get(f"/v1/devices/{device.name}")["partitions"][0]

    def reported(self, name):
        return self.service.get(f"/v1/devices/{name}")["reported"]

    def readings(self):
        with self.service.context.reading() as tx:
            return {(row.name, row.value) for row in tx.session.scalars(select(ReadingRow))}

    def run(self, device, faults=None):
        """Until it has been told twice in a row to wait. `faults` are by the request's number."""

        def carry(request):
            fault = (faults or {}).get(device.requests)
            device.requests += 1
            status, body, _ = (
                FleetAnswer(0, b"") if fault == "lost request" else self.carry(request)
            )
            assert status < 400 or status == 401, self.said
            if fault == "reset before the answer":
                raise PowerCut
            if fault == "lost answer":
                return FleetAnswer(0, b"")
            return FleetAnswer(
                status, body[: len(body) // 2] if fault == "half an answer" else body
            )

        rests = 0
        for _ in range(200):
            before = device.requests
            try:
                wait = take_turn(device, carry, lambda: device.now)
                if device.requests > before and (faults or {}).get(before) == "reset after":
                    raise PowerCut
            except PowerCut:
                device.reboot()
                wait, rests = 0, 0
            if 0 < wait < 30:  # A patch may be in the making.
                self.service.tick(0)
            device.now += wait
            if (rests := rests + (wait > 30)) == 2:
                assert device.chip.violation is None
                return device
        raise AssertionError("the device never comes to rest")


@pytest.fixture
def fleet(tmp_path):
    with Service({"data": tmp_path / "data", "device_rate": 0}) as service:
        config = uvicorn.Config(service.app, port=0, lifespan="off", log_config=None)
        with config.bind_socket() as listener:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            listener.listen()
            server = uvicorn.Server(config)
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            made = Fleet(service, f"http://127.0.0.1:{listener.getsockname()[1]}")
            service.push(1, 2)
            with closing(made.carry):
                yield made
            server.should_exit = True
            thread.join()


def assert_runs(fleet, device, number):
    assert device.model() == blob(number).data
    assert fleet.partition(device)["active"] == sha(number)
    assert set(device.trials) == {"trial"}, "the service knew of each trial before it began"


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.long
def test_a_fault_in_any_request_from_enrolment_to_confirmation_changes_nothing(fleet, fault):
    rollout = fleet.service.roll_out(2)
    steps = fleet.run(fleet.device()).requests
    assert steps >= 9
    for step in range(steps):
        device = fleet.run(fleet.device(), {step: fault})
        assert_runs(fleet, device, 2)
        assert fleet.history(device) == ["confirmed"]
    fleet.service.tick()
    assert fleet.service.get(rollout)["state"] == "completed"


@pytest.mark.parametrize("slots", [2, 1])
@pytest.mark.long
def test_a_power_cut_in_any_write_leaves_the_service_and_the_device_agreed(fleet, slots):
    device, runs = fleet.run(fleet.device(slots)), 2
    fleet.service.pin(device, runs)
    fleet.run(device)
    for cut in itertools.count(1):
        before, wanted = device.chip, 3 - runs
        fleet.service.pin(device, wanted)
        device.cut_power_after(cut, seed=cut)
        outcome = fleet.history(fleet.run(device))[-1]
        # A cut between the start of a trial and its end drops the model, as a crash would.
        assert outcome in ("confirmed", "reverted")
        assert_runs(fleet, device, runs := wanted if outcome == "confirmed" else runs)
        if device.chip.writes + device.chip.erases < before.writes + before.erases + cut:
            break
    assert cut > 10


def test_a_model_that_crashes_the_device_is_reverted_once_and_retried_only_as_planned(fleet):
    device = fleet.run(fleet.device(builtin=blob(1).data))

    def crash(_):
        device.trials.append(fleet.history(device)[-1])
        raise PowerCut

    device.self_test = crash
    fleet.service.roll_out(2, retries=1)
    fleet.run(fleet.run(device))
    assert fleet.history(device) == ["reverted", "reverted"]
    assert device.trials == ["trial", "trial"]
    assert_runs(fleet, device, 1)


def test_a_refusal_reaches_the_operator_in_words(fleet):
    device = fleet.run(fleet.device(builtin=blob(1).data))
    fleet.service.pin(device, 2)
    carry = fleet.carry

    def damaging(request):
        status, body, _ = carry(request)
        return FleetAnswer(status, body if request.body or request.first else b"X" + body[1:])

    fleet.carry = damaging
    fleet.run(device)
    fleet.carry = carry
    items = fleet.service.get(f"/v1/devices/{device.name}/history")["items"]
    assert {item["state"] for item in items} == {"failed"}
    assert "does not start with a release" in items[0]["error"]


@pytest.mark.parametrize("fault", ["lost request", "reset after"])
def test_an_order_to_clear_a_partition_is_carried_out_and_confirmed(fleet, fault):
    devices = [fleet.device(builtin=blob(1).data) for _ in range(5)]
    for device in devices:
        fleet.service.pin(fleet.run(device), 2)
        assert_runs(fleet, fleet.run(device), 2)
        fleet.service.delete(f"/v1/devices/{device.name}/pin")
    fleet.service.post("/v1/rollouts", {"action": "clear", "phases": [{"percent": 100}]})
    for step, device in enumerate(devices):
        assert_runs(fleet, fleet.run(device, {device.requests + step: fault}), 1)
        assert fleet.history(device) == ["confirmed", "confirmed"]


@pytest.mark.parametrize("slots", [2, 1])
@pytest.mark.long
def test_an_encrypted_update_arrives_whichever_request_a_reset_follows(fleet, slots):
    key = EncryptionKey(bytes(range(32)))
    fleet.service.post("/v1/encryption-keys", {"product": "meter", "secret": key.secret.hex()})
    carry, starts = fleet.carry, []

    def listening(request):
        answer = carry(request)
        if not request.body and not request.first:
            starts.append(answer.body)
        return answer

    fleet.carry = listening
    fleet.service.roll_out(2)
    steps = fleet.run(fleet.device(slots, encryption_key=key)).requests
    for step in range(steps):
        device = fleet.run(fleet.device(slots, encryption_key=key), {step: "reset after"})
        assert_runs(fleet, device, 2)
        assert fleet.history(device) == ["confirmed"]
    fleet.service.pin(device, 1)
    assert_runs(fleet, fleet.run(device), 1)
    last = fleet.service.get(f"/v1/devices/{device.name}/history")["items"][0]
    assert (last["kind"], last["state"]) == ("delta", "confirmed")
    assert len(starts) > steps and all(map(is_encrypted, starts))


@pytest.mark.parametrize("fault", ["lost answer", "reset after"])
def test_a_key_is_retired_for_good(fleet, fault):
    spare = PrivateKey.generate()
    keys = fleet.key, spare.public
    devices = [fleet.run(fleet.device(builtin=blob(1).data, keys=keys)) for _ in range(5)]
    order = Release("meter", "model", 1, action="retire-key", retired_key=fleet.key.id)
    fleet.service.post("/v1/releases", content=sign(order, spare).to_bytes())
    plan = {"action": "retire-key", "key": fleet.key.id, "phases": [{"percent": 100}]}
    rollout = fleet.service.post("/v1/rollouts", plan)["id"]
    for step, device in enumerate(devices):
        assert fleet.run(device, {device.requests + step: fault}).model() == blob(1).data
        assert fleet.history(device) == ["confirmed"]
        known = fleet.service.get(f"/v1/devices/{device.name}")["abilities"]
        assert known["key_ids"] == [spare.public.id]
        device.reboot()
        assert Session(device.connect()).status().abilities.key_ids == (spare.public.id,)
    fleet.service.tick()
    assert fleet.service.get(f"/v1/rollouts/{rollout}")["state"] == "completed"


def test_the_simulator_says_how_far_a_download_has_come(fleet):
    fleet.service.roll_out(2)
    device = fleet.run(fleet.device())
    size = fleet.service.get(f"/v1/devices/{device.name}/history")["items"][0]["size"]
    assert fleet.said == [
        f"connected to {fleet.url}",
        *(
            f"downloaded {done:,} of the update's {size:,} bytes"
            for done in (*range(1024, size, 4096), size)
        ),
    ]


def test_a_deleted_device_enrols_again(fleet):
    device = fleet.run(fleet.device(builtin=blob(1).data))
    fleet.service.delete(f"/v1/devices/{device.name}")
    assert fleet.partition(fleet.run(device))["active"] == sha(1)


def test_metrics_arrive_and_a_bad_one_holds_up_nothing(fleet):
    device = fleet.device(builtin=blob(1).data)
    device.metrics = {"confidence": 0.75}
    fleet.run(device)
    assert fleet.readings() == {("confidence", 0.75)}
    device.metrics = {"a=b": 1.0}
    fleet.service.pin(device, 2)
    assert_runs(fleet, fleet.run(device), 2)


def test_trained_weights_become_a_child_version(fleet):
    base, tuned = (load_blob(ROOT / f"examples/digits-v{n}.circle") for n in (1, 2))
    fleet.service.post("/v1/models/float/versions", content=base.data)
    device = fleet.device(builtin=base.data)
    device.save_local(divide(read_model(tuned.data), "all", 16)[0], steps=5, samples=50)
    fleet.run(device, {2: "lost answer"})
    (child,) = fleet.service.get("/v1/models/float/versions", origin="device")["items"]
    assert (child["device"], child["steps"], child["samples"]) == (device.name, 5, 50)


def sealed(*fields):
    body = b"\1" + b"".join(struct.pack("<BH", tag, len(value)) + value for tag, value in fields)
    return body + struct.pack("<I", zlib.crc32(body))


def test_the_routes_refuse_what_breaks_the_format(fleet):
    device = fleet.service.device()
    enrolment = fleet.service.caller("enrolment", "other")
    trained = struct.pack("<4I32s", 1, 0, 0, 0, bytes(32))
    for caller, route, body, status, words in [
        (device.api, "poll", b"", 422, "version 1"),
        (device.api, "poll", sealed((3, b""))[:-1], 422, "CRC"),
        (device.api, "poll", sealed((3, b"short")), 422, "active"),
        (device.api, "poll", sealed((4, b"no report")), 422, "report"),
        (device.api, "poll", sealed((3, b""), (6, b"1")), 422, "too short"),
        (device.api, "poll", sealed(*[(9, b"")] * 1000), 422, "256 fields"),
        (device.api, "trained", sealed((8, trained)) + b"x", 412, "CRC"),
        (device.api, "enrol", sealed(), 403, "role"),
        (enrolment, "poll", sealed((3, b"")), 403, "role"),
        (enrolment, "enrol", sealed((1, bytes(16)), (2, b"a/b")), 422, "name"),
        (enrolment, "enrol", sealed((1, bytes(16)), (2, b"\xff")), 422, "UTF-8"),
    ]:
        refused(caller.send("POST", f"/v1/d/bin/{route}", content=body), status, words)
    forgotten = sealed(
        (3, bytes.fromhex(sha(1))), (6, struct.pack("<3I", 2**32 - 1, 0, 9)), (99, b"")
    )
    assert device.api.send("POST", "/v1/d/bin/poll", content=forgotten).content[:2] == b"\1\0"
    assert (
        device.api.send("POST", "/v1/d/bin/poll", content=sealed((3, b""))).content[:2] == b"\1\3"
    )
    assert httpx.post(f"{fleet.url}/v1/d/bin/enrol", trust_env=False).status_code == 401


def test_the_simulator_joins_a_fleet_and_keeps_its_token_in_its_file(fleet, tmp_path):
    (tmp_path / "m.blob").write_bytes((model := pack(MODEL, keys={"score": 0.5})).data)
    arguments = [
        *("sim", "--flash", tmp_path / "door-7.bin", "--builtin", tmp_path / "m.blob"),
        *("--server", fleet.url, "--token", fleet.token, "--metric", "score", "--metric", "ms=12"),
    ]
    for region in "eu", "us":
        with Process(tmp_path / "log", "blob-agent", *arguments, "--attribute", f"region={region}"):
            deadline, expected = time.monotonic() + 120, {("score", 0.5), ("ms", 12)}
            while fleet.readings() != expected or fleet.reported("door-7") != {"region": region}:
                assert time.monotonic() < deadline, (tmp_path / "log").read_text()
                time.sleep(0.1)
    assert fleet.service.get("/v1/devices/door-7")["partitions"][0]["active"] == model.sha256
    assert fleet.service.actions().count("device.enrolled") == 1
