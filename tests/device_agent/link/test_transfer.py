"""The window against the real C link, on a simulated line whose clock takes no real time."""

import random
from dataclasses import replace

import pytest

from blobtool.blob import PackOptions, pack
from blobtool.update import EncryptionKey, StatusCode, encrypt_update
from device_agent.link import LinkError, NoAnswer, Refused, Session
from device_agent.sim import GEOMETRIES, DeviceSpec, LineSettings, SimDevice
from device_agent.transports import PortLost
from tests.device_agent.bench_support import USB, noise, small_device, update_to

RESEND_LIMIT = 16 * 1024


def send(device, blob, line=USB):
    port = device.connect(line)
    session = Session(port)
    result = session.send(update_to(blob))
    assert session.wait(None, blob.sha256).state == "confirmed"
    assert device.model() == blob.data
    assert device.chip.violation is None
    return port, session, result


@pytest.mark.parametrize("buffer_size", [97, 256, 768, 4096, 65535])
@pytest.mark.parametrize("damage", [0, 1e-3])
@pytest.mark.parametrize("halts", [False, True])
def test_the_buffer_never_overruns_while_erases_hold_the_device_up(buffer_size, damage, halts):
    device = small_device(buffer_size=buffer_size, timed=True, halts=halts, geometry="nrf52840")
    port, _, _ = send(device, noise(20_000), replace(USB, damage=damage, baud=921600))
    assert port.rig.overrun == 0


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_every_flash_part_takes_an_update_with_its_own_timing(geometry):
    port, _, _ = send(small_device(geometry=geometry, timed=True, buffer_size=768), noise(9000))
    assert port.rig.overrun == 0


def test_a_clean_line_repeats_nothing():
    _, session, result = send(small_device(), noise(60_000))
    assert session.bytes_sent < 1.02 * len(update_to(noise(60_000)))
    assert result.resumed_from == 0
    assert result.erases >= 60_000 // 4096


@pytest.mark.parametrize("seed", range(8))
def test_a_very_bad_line_still_delivers(seed):
    send(small_device(buffer_size=768), noise(5000), replace(USB, damage=3e-3, seed=seed))


@pytest.mark.parametrize("line", [LineSettings(baud=1200), LineSettings(115200, latency=1.5)])
def test_slow_and_distant_lines_work(line):
    device = small_device()
    _, session, _ = send(device, noise(9000), line)
    assert session.read() == noise(9000).data


def test_log_text_on_the_line_does_no_harm():
    send(small_device(), noise(20_000), replace(USB, log_text=True))


def test_text_typed_at_the_device_does_not_jam_its_buffer():
    device = small_device(buffer_size=128)
    for _ in range(10):
        device.receive(b"help\r\n" * 30)
        device.settle()
    send(device, noise(2000))


def test_progress_rises_to_the_total():
    seen = []
    update = update_to(noise(20_000))
    Session(small_device().connect(USB)).send(update, lambda *step: seen.append(step))
    assert len(seen) > 10
    assert seen == sorted(seen)
    assert seen[-1] == (len(update), len(update))


def test_a_port_that_vanishes_and_returns_is_ridden_out():
    device, update = small_device(), update_to(noise(60_000))
    port = device.connect(USB)
    session = Session(port)
    port.unplug_after(30_000, seconds=3)
    session.send(update)
    assert session.wait(None, noise(60_000).sha256).state == "confirmed"
    assert session.bytes_sent < 1.02 * len(update) + RESEND_LIMIT


@pytest.mark.parametrize("cut_at", [9000, 23_000, 34_000, 45_000, 58_000])
@pytest.mark.parametrize("restart", [False, True])
def test_a_new_session_resends_at_most_16_kib(cut_at, restart):
    device, blob = small_device(), noise(60_000)
    port = device.connect(USB)
    first = Session(port)
    port.unplug_after(cut_at)
    reached = []
    with pytest.raises(PortLost):
        first.send(update_to(blob), lambda done, _: reached.append(done))
    if restart:
        device.reboot()
    _, second, result = send(device, blob)
    assert second.bytes_sent <= len(update_to(blob)) - reached[-1] + RESEND_LIMIT
    assert result.resumed_from > 0 or cut_at < RESEND_LIMIT


@pytest.mark.parametrize("slots", [1, 2])
def test_one_call_rides_out_a_power_cut_at_any_operation(slots):
    old, new = noise(3000, 1), noise(3000, 2)
    window = 4096 * (slots == 1)
    for operation in range(1, 200):
        device = small_device(slots=slots)
        device.install(update_to(old))
        device.cut_power_after(operation, seed=operation)
        before = device.chip
        session = Session(device.connect(USB))
        session.send(update_to(new, window=window))
        outcome = session.wait(None, new.sha256)
        assert device.model() == (new if outcome.state == "confirmed" else old).data
        if outcome.state != "confirmed":
            assert outcome.failure.code == StatusCode.NOT_CONFIRMED
        if device.chip.writes + device.chip.erases < before.writes + before.erases + operation:
            return
    pytest.fail("the cuts never passed the update's end")


def test_a_device_that_stays_off_is_reported():
    device = small_device()
    device.restart_after = None
    device.cut_power_after(10)
    with pytest.raises(NoAnswer, match="stopped answering"):
        Session(device.connect(USB)).send(update_to(noise(20_000)))


def test_a_device_that_restarts_at_every_write_is_given_up_on():
    device = small_device()
    reboot = device.reboot
    device.reboot = lambda: (reboot(), device.cut_power_after(1))
    device.reboot()
    with pytest.raises(LinkError, match="keeps restarting"):
        Session(device.connect(USB)).send(update_to(noise(20_000)))


def test_frames_that_never_arrive_whole_end_in_a_message():
    port = small_device().connect(USB)
    write = port.write
    port.write = lambda data: write(data[:20])
    with pytest.raises(LinkError, match="do not reach"):
        Session(port).send(update_to(noise(2000)))


def test_a_cut_off_update_is_named_and_the_next_one_works():
    device = small_device()
    with pytest.raises(Refused, match="cut short"):
        Session(device.connect(USB)).send(update_to(noise(20_000))[:9000])
    send(device, noise(5000))


def test_an_interrupted_update_never_leaks_into_another():
    device = small_device()
    port = device.connect(USB)
    port.unplug_after(40_000)
    with pytest.raises(PortLost):
        Session(port).send(update_to(noise(60_000)))
    _, _, result = send(device, noise(60_000, 1))
    assert result.resumed_from == 0


def test_a_refusal_comes_before_flash_is_touched_and_before_most_is_sent():
    device = small_device()
    session = Session(device.connect(USB))
    with pytest.raises(Refused, match="model that the device does not run") as refusal:
        session.send(update_to(noise(60_000), base=noise(5000, 1)))
    assert refusal.value.code == StatusCode.BASE
    assert device.chip.erases == device.chip.writes == 0
    assert session.bytes_sent < 8192


def test_many_updates_in_a_row_all_work():
    device = small_device(buffer_size=768)
    for seed in range(12):
        send(device, noise(3000, seed % 3))


def test_long_work_is_not_taken_for_silence():
    """Rewriting a large slot from a tiny patch keeps one frame in hand for many seconds."""
    device = SimDevice(DeviceSpec(timed=True))
    port, _, _ = send(device, pack(bytes(900_000), PackOptions(raw=True)))
    assert port.now() > 10


@pytest.mark.parametrize("seed", range(60))
def test_any_mixture_of_line_flash_and_mishap_ends_well(seed):
    pick = random.Random(seed).choice
    slots, blob = pick([1, 2, 2]), noise(15_000)
    device = small_device(
        slots=slots,
        geometry=pick(list(GEOMETRIES)),
        buffer_size=pick([97, 300, 768, 4096, 20_000]),
        timed=pick([True, True, False]),
        halts=pick([True, False, False]),
    )
    device.install(update_to(noise(3000, 1)))
    baud, latency = pick([9600, 115200, 3_000_000, None]), pick([0, 0.016, 0.2])
    port = device.connect(LineSettings(baud, latency, pick([0, 1e-4, 1e-3, 3e-3]), seed, seed % 2))
    session = Session(port)
    port.unplug_after(pick([2000, 9000, 10**9]), seconds=1)
    device.cut_power_after(pick([5, 30, 10**6]), seed)
    session.send(update_to(blob, window=4096 * (slots == 1)))
    assert port.rig.overrun == 0
    assert session.wait(None, blob.sha256, timeout=200).state == "confirmed"
    assert session.read() == blob.data


def test_a_line_that_damages_every_long_answer_ends_in_a_message():
    port = small_device().connect(USB)
    write = port.rig._up.put
    port.rig._up.put = lambda data, now: write(data[:30], now)
    with pytest.raises(LinkError, match="damages every long answer"):
        Session(port).status()


def test_a_port_that_returns_at_the_last_moment_gets_time_to_answer():
    for outage in range(40, 70):
        port = small_device().connect(LineSettings(latency=0.5))
        port.unplug_after(0, seconds=outage / 10)
        try:
            Session(port, timeout=5)
        except PortLost:
            assert outage >= 50


@pytest.mark.parametrize("buffer_size", [97, 4096])
def test_a_host_without_the_key_carries_and_resumes_an_encrypted_update(buffer_size):
    key, blob = EncryptionKey.generate(), noise(40_000)
    device = small_device(encryption_key=key, buffer_size=buffer_size)
    sealed = encrypt_update(update_to(blob), key)
    port = device.connect(USB)
    port.unplug_after(35_000)
    with pytest.raises(PortLost):
        Session(port).send(sealed)
    device.reboot()
    session = Session(device.connect(replace(USB, damage=1e-4)))
    assert session.send(sealed).resumed_from > 16_000
    assert session.wait(None, blob.sha256).state == "confirmed"
    assert not session.status().abilities.allows_read


def test_a_device_that_cannot_decrypt_says_so():
    sealed = encrypt_update(update_to(noise(100)), EncryptionKey.generate())
    with pytest.raises(Refused, match="it is encrypted"):
        Session(small_device().connect(USB)).send(sealed)
