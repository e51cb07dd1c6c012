"""Reports, reads and outcomes, from the real C link."""

import math
import random
from dataclasses import replace

import pytest

from blobtool.errors import BlobtoolError
from blobtool.release import PrivateKey, Release, sign
from blobtool.update import StatusCode, parse_report
from device_agent.link import LinkError, Refused, Session
from device_agent.link.channel import Channel
from device_agent.link.messages import Command, ReadableArea, parse_limits, range_body
from device_agent.sim import DeviceSpec, PartitionSpec, SimDevice
from tests.device_agent.bench_support import USB, changed, noise, small_device, update_to

OLD, NEW = noise(5000, 1), noise(5000, 2)


def holding(blob, **spec):
    device = small_device(**spec)
    device.install(update_to(blob))
    return device


def partition_of(device):
    return Session(device.connect()).status().abilities.partition()


def test_the_report_gives_what_the_firmware_declares():
    key = PrivateKey.generate()
    partitions = (
        PartitionSpec("kws", 1 << 16, interface="kws-2"),
        PartitionSpec("vision", 1 << 15, slots=1, staging_size=8192, local_size=0),
    )
    spec = DeviceSpec(
        "doorbell", partitions, "stm32l4", (key.public,), runtime="tflite-micro", format="tflite",
        operators=("CONV_2D", "SOFTMAX"), arena=24576, device_id="SN-0042",
    )  # fmt: skip
    device = SimDevice(spec)
    device.metrics = {"confidence": 0.93, "latency_ms": 12, "broken": math.nan}
    status = Session(device.connect(replace(USB, damage=1e-3))).status()
    abilities, (kws, vision) = status.abilities, status.abilities.partitions
    assert (abilities.product, status.device_id) == ("doorbell", "SN-0042")
    assert (abilities.runtime, abilities.format, abilities.arena) == (spec.runtime, "tflite", 24576)
    assert abilities.operators == ("CONV_2D", "SOFTMAX")
    assert abilities.key_ids == (key.public.id,)
    assert not abilities.accepts_unsigned and not abilities.allows_read
    assert status.metrics == pytest.approx(device.metrics, rel=0, nan_ok=True)
    assert status.local_areas == ("kws",)
    assert (kws.slots, kws.address, kws.interface, kws.active) == (2, 0x08000000, "kws-2", None)
    assert (kws.erase_size, kws.write_size, kws.slot_size) == (2048, 8, (1 << 16) - 320)
    assert (vision.slots, vision.address) == (1, 0x08000000 + device.layouts[1].first_slot.offset)
    assert vision.window > 0 and 0 < vision.staging_size <= 8192


def test_a_model_is_followed_from_pending_through_trial_to_confirmed():
    device = holding(OLD)
    device.stop_at = "pending"
    session = Session(device.connect(USB))
    session.send(update_to(NEW))
    assert session.wait(None, NEW.sha256, timeout=2).state == "pending"
    assert (partition_of(device).active, partition_of(device).pending) == (OLD.sha256, NEW.sha256)
    device.stop_at = "trial"
    assert session.wait(None, NEW.sha256, timeout=2).state == "trial"
    assert (partition_of(device).active, partition_of(device).trial) == (OLD.sha256, NEW.sha256)
    with pytest.raises(Refused, match="on trial"):
        session.send(update_to(noise(100)))
    device.stop_at = "confirmed"
    assert session.wait(None, NEW.sha256).state == "confirmed"
    assert (partition_of(device).active, partition_of(device).spare) == (NEW.sha256, OLD.sha256)


def test_the_host_learns_why_a_model_was_dropped():
    device = holding(OLD)
    device.self_test = lambda data: data != NEW.data
    session = Session(device.connect(USB))
    session.send(update_to(NEW))
    outcome = session.wait(None, NEW.sha256)
    assert (outcome.state, outcome.failure.code) == ("reverted", StatusCode.SELF_TEST)
    assert outcome.failure.sha256 == NEW.sha256
    assert "self-test" in outcome.failure.message
    assert device.model() == OLD.data


def test_floors_and_retired_keys_are_reported():
    first, second = PrivateKey.generate(), PrivateKey.generate()
    device = small_device(keys=(first.public, second.public))
    session = Session(device.connect())
    session.send(update_to(OLD, key=first, sequence=7))
    session.wait(None, OLD.sha256)
    assert partition_of(device).floors == {first.public.id: 7, second.public.id: 0}
    retire = Release("sim", "model", 1, action="retire-key", retired_key=first.public.id)
    session.send(sign(retire, second).to_bytes())
    assert session.status().abilities.key_ids == (second.public.id,)


def test_a_forged_signature_is_refused():
    key = PrivateKey.generate()
    update = bytearray(update_to(OLD, key=key, sequence=1))
    update[8] ^= 2  # the sequence number
    with pytest.raises(Refused) as refusal:
        Session(small_device(keys=(key.public,)).connect()).send(bytes(update))
    assert refusal.value.code == StatusCode.SIGNATURE


@pytest.mark.parametrize("spec", [{}, {"halts": True}, {"buffer_size": 97}])
@pytest.mark.parametrize("damage", [0, 1e-3])
def test_the_model_and_the_spare_are_read_back(spec, damage):
    device = holding(OLD, **spec)
    device.install(update_to(noise(30_000)))
    session = Session(device.connect(replace(USB, damage=damage)))
    assert session.read() == noise(30_000).data
    assert session.reader(spare=True).read() == OLD.data


def test_a_built_in_model_is_read_back():
    session = Session(small_device(builtin=OLD.data).connect())
    assert session.read() == OLD.data
    assert session.status().running["model"].address is None


@pytest.mark.parametrize("cut", [0, 700, -700])
def test_a_good_guess_leaves_little_to_read(cut):
    blob = noise(60_000)
    guess = changed(blob, 10_000, 1500).data
    session = Session(holding(blob).connect(USB))
    reader = session.reader()
    assert reader.guess(guess[:cut] if cut < 0 else guess + bytes(cut)) <= 4096
    assert reader.read() == blob.data
    assert session.bytes_received < 6000


@pytest.mark.parametrize("area", [*ReadableArea, 3])
@pytest.mark.parametrize("block", [0, 32])
def test_a_device_that_forbids_reading_gives_neither_bytes_nor_checksums(area, block):
    device = holding(OLD, allow_read=False, allow_pull=False)
    device.install(update_to(NEW))
    device.save_local(b"private" * 20)
    answer = Channel(device.connect(), 5).ask(Command.READ, range_body(0, area, 0, 64, block))
    assert (answer.status, answer.body) == (StatusCode.FORBIDDEN, b"")


@pytest.mark.parametrize("area", ReadableArea)
@pytest.mark.parametrize(("partition", "offset"), [(1, 0), (0, 6000), (0, 2**32 - 8)])
def test_nothing_outside_a_model_can_be_read(area, partition, offset):
    device = holding(OLD)
    device.install(update_to(NEW))
    device.save_local(b"x" * 100)
    answer = Channel(device.connect(), 5).ask(Command.READ, range_body(partition, area, offset, 64))
    assert answer.status != StatusCode.OK and answer.body == b""


def test_refused_reads_name_the_firmware_option():
    session = Session(holding(OLD, allow_read=False, allow_pull=False).connect())
    with pytest.raises(LinkError, match="BLOB_ALLOW_READ"):
        session.read()
    with pytest.raises(LinkError, match="BLOB_ALLOW_PULL"):
        session.pull()


def test_the_local_area_is_pulled_with_its_base_and_survives_an_update():
    device = holding(OLD)
    session = Session(device.connect(replace(USB, damage=1e-4)))
    assert session.pull() is None
    weights = random.Random(0).randbytes(10_000)
    device.save_local(weights, steps=40, samples=320)
    device.install(update_to(NEW))
    pulled = session.pull()
    assert (pulled.data, pulled.base, pulled.steps, pulled.samples) == (
        weights,
        OLD.sha256,
        40,
        320,
    )


def test_an_unknown_command_is_answered_as_such():
    assert Channel(small_device().connect(), 5).ask(100).status == 255


def test_a_newer_link_is_refused_by_name():
    with pytest.raises(LinkError, match="link version 2"):
        parse_limits(b"\x02")


def test_unknown_fields_in_a_report_are_skipped():
    body = Channel(holding(OLD).connect(), 5).ask(Command.REPORT).body
    assert parse_report(b"\x14\x02\0hi" + body + b"\x70\x01\0!") == parse_report(body)


def test_a_malformed_report_is_a_message_and_never_a_crash():
    body = Channel(holding(OLD).connect(), 5).ask(Command.REPORT).body
    rng, refused = random.Random(0), 0
    for _ in range(1500):
        damaged = bytearray(body[: rng.choice([len(body), rng.randrange(1, len(body))])])
        damaged[rng.randrange(len(damaged))] = rng.randrange(64)
        try:
            parse_report(bytes(damaged))
        except BlobtoolError:
            refused += 1
    assert 300 < refused < 1400


def test_a_long_restart_while_waiting_for_the_verdict_is_waited_out():
    device = holding(OLD)
    device.stop_at = "pending"
    session = Session(device.connect(USB))
    session.send(update_to(NEW))
    device.restart_after, device.stop_at = 20, "confirmed"
    device.cut_power_after(0)
    assert session.wait(None, NEW.sha256, timeout=60).state == "confirmed"
    assert session.now() > 20


def test_one_slot_reports_a_copy_that_is_under_way_and_finishes_it():
    old, new = noise(60_000), changed(noise(60_000), 100, 100)
    device = holding(old, slots=1, timed=True)
    session = Session(device.connect(USB))
    session.send(update_to(new, old, window=4096))
    assert session.wait(None, new.sha256, timeout=0.2).state == "pending"
    with pytest.raises(Refused, match="finishing an earlier update"):
        session.send(update_to(OLD, window=4096))
    assert session.wait(None, new.sha256).state == "confirmed"
    assert device.model() == new.data
