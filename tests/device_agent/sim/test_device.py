"""The simulator itself must be right, since the link's figures and tests rest on it."""

import contextlib

import pytest

from blobtool.blob import load_blob
from blobtool.update import StatusCode
from device_agent.link import LinkError, Refused, Session
from device_agent.link.messages import LinkLimits
from device_agent.sim import DeviceSpec, LineSettings, PowerCut, SimDevice
from device_agent.sim.application import probe_test
from device_agent.sim.line import Wire
from tests.device_agent.bench_support import USB, noise, small_device, update_to
from tests.receiver.updates import update
from tests.support import ROOT

OLD, NEW = noise(5000, 1), noise(5000, 2)


def test_a_wire_takes_ten_bits_a_byte_and_its_delay():
    wire = Wire(115200, delay=0.008, damage=0, seed=0)
    wire.put(b"x" * 11_520, now=0)
    assert len(wire.take(1.0079)) < 11_520
    assert wire.take(1.0081) and wire.next_arrival() == float("inf")


def test_a_wire_damages_its_share_of_bytes():
    wire = Wire(None, delay=0, damage=1e-3, seed=0)
    for _ in range(1000):
        wire.put(bytes(1000), now=0)
    assert 900 < 1_000_000 - wire.take(0).count(0) < 1100


def test_timed_flash_takes_the_part_s_time():
    device = small_device(timed=True)
    port = device.connect(LineSettings())
    session = Session(port)
    session.send(update_to(noise(60_000)))
    assert port.now() >= 15 * 0.048 + 60_000 // 256 * 0.0009


@pytest.mark.parametrize("halts", [False, True])
def test_a_host_that_ignores_the_limits_is_seen_to_overrun(halts):
    port = small_device(timed=True, buffer_size=4096 if halts else 256, halts=halts).connect(USB)
    session = Session(port)
    session._limits = LinkLimits(window=512 if halts else 1024, halt=1, lockstep=False)
    with contextlib.suppress(LinkError):
        session.send(update_to(noise(9000)))
    assert port.rig.overrun > 0


def test_a_power_cut_stops_it_until_a_reboot():
    device = small_device()
    device.install(update_to(OLD))
    device.cut_power_after(5)
    with pytest.raises(PowerCut):
        device.install(update_to(NEW))
    with pytest.raises(PowerCut):
        device.model()
    device.reboot()
    assert device.model() == OLD.data
    device.install(update_to(NEW))
    assert device.model() == NEW.data


def test_a_model_left_on_trial_is_dropped_at_boot():
    device = small_device()
    device.install(update_to(OLD))
    device.stop_at = "trial"
    device.install(update_to(NEW))
    assert device.model() == NEW.data
    device.reboot()
    outcome = Session(device.connect()).wait(None, NEW.sha256)
    assert (device.model(), outcome.failure.code) == (OLD.data, StatusCode.NOT_CONFIRMED)


def test_install_refuses_as_the_link_does():
    with pytest.raises(Refused, match="does not start with a release"):
        small_device().install(b"not an update")


def test_an_exception_in_a_callback_reaches_the_caller():
    device = small_device()
    device._services.hash_update = lambda _: 1 / 0
    with pytest.raises(ZeroDivisionError):
        device.install(update_to(OLD))


@pytest.mark.parametrize("runtime", ["tflite-micro", None])
def test_a_model_that_outgrows_the_arena_is_reverted_for_that_reason(runtime):
    blob = load_blob(ROOT / "examples/digits-int8-v1.tflite")
    device = SimDevice(DeviceSpec("rig"), self_test=probe_test(runtime, print, arena=300))
    device.install(update(None, blob))
    failure = Session(device.connect()).status().abilities.partitions[0].last_failure
    assert (device.model(), failure.code) == (None, StatusCode.ALLOCATION)
