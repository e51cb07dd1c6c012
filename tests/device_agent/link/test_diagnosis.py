"""What the user is told when a real pty does not answer, and what the link rides out there."""

import contextlib
import os
import select
import threading
import time

import pytest

from device_agent.link import NoAnswer, open_session
from device_agent.sim import LineSettings, serve_in_thread
from device_agent.sim.listeners import listen
from device_agent.sim.rig import Rig
from device_agent.transports import PortError, PortLost
from tests.device_agent.bench_support import noise, small_device, update_to

termios = pytest.importorskip("termios")


@contextlib.contextmanager
def board(reply):
    """A pty whose far end answers `reply(bytes, the host's rate)`."""
    ours, theirs = os.openpty()
    stop = threading.Event()

    def run():
        while not stop.is_set():
            if select.select([ours], [], [], 0.02)[0]:
                os.write(ours, reply(os.read(ours, 4096), termios.tcgetattr(theirs)[4]))

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield os.ttyname(theirs)
    finally:
        stop.set()
        thread.join()
        os.close(ours)
        os.close(theirs)


def answer_of(device, data):
    device.receive(data)
    device.settle()
    return device.take_output()


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (lambda *_: b"", "no answer from .* powered"),
        (lambda data, _: data, "only echoes .* no receiver"),
        (
            lambda *_: b"\x1b[32mI (312) main: ready\x1b[0m\r\n",
            r'"I \(312\) main: ready".*receiver',
        ),
        (lambda *_: b"\xf8\x80\x9e\xe6\x18\xfe", "baud rate is probably wrong"),
    ],
)
def test_a_port_without_a_receiver_is_explained(reply, words):
    with board(reply) as port, pytest.raises(NoAnswer, match=words):
        open_session(port, timeout=1)


def test_the_right_baud_rate_is_found_and_named(monkeypatch):
    monkeypatch.setattr("device_agent.link.session._OTHER_RATE_TIMEOUT", 1.0)
    device = small_device()

    def reply(data, rate):
        return answer_of(device, data) if rate == termios.B921600 else b""

    with board(reply) as port:
        with pytest.raises(NoAnswer, match="Give --baud 921600"):
            open_session(port, timeout=0.3)
        with open_session(port, 921600) as session:
            assert session.status().abilities.product == "sim"


def test_a_board_that_restarts_on_open_is_waited_for():
    device, heard = small_device(), []

    def reply(data, _):
        heard.append(data)
        return b"\xe0\x00boot v1.2\r\n" if len(heard) < 3 else answer_of(device, data)

    with board(reply) as port, open_session(port, timeout=30) as session:
        assert session.status().abilities.product == "sim"


def test_a_port_that_is_open_elsewhere_is_called_busy():
    with serve_in_thread(small_device(), "pty") as port, open_session(port):  # noqa: SIM117
        with pytest.raises(PortError, match="Close the serial monitor"):
            open_session(port)


def test_a_second_host_on_tcp_is_told_why_it_is_dropped():
    with serve_in_thread(small_device()) as port, open_session(port):  # noqa: SIM117
        with pytest.raises(PortLost, match="busy with another program"):
            open_session(port, timeout=0.5)


@pytest.mark.parametrize("kind", ["pty", "tcp"])
def test_a_real_port_that_vanishes_in_an_update_and_returns(kind, tmp_path):
    device, blob = small_device(), noise(60_000)
    listener = listen(f"pty:{tmp_path}/tty" if kind == "pty" else "tcp://127.0.0.1:0")
    where = f"pty:{listener.port}" if kind == "pty" else listener.port
    done = threading.Event()

    def unplug_once():
        rig, received = Rig(device, LineSettings()), 0
        with contextlib.closing(listener):
            while received < 30_000 and not done.is_set():
                received += len(data := listener.read(0.01))
                rig.put(data, 0)
                listener.write(b"".join(iter(lambda: rig.take(0), b"")))
        device.reboot()
        time.sleep(0.3)
        with serve_in_thread(device, where):
            done.wait()

    thread = threading.Thread(target=unplug_once)
    thread.start()
    try:
        with open_session(listener.port, timeout=60) as session:
            assert session.send(update_to(blob)).resumed_from > 10_000
            assert session.wait(None, blob.sha256).state == "confirmed"
    finally:
        done.set()
        thread.join()
