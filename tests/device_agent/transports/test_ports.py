import errno
import os
import socket
import struct
from types import SimpleNamespace

import pytest
import serial

from device_agent.transports import PortError, discovery, obvious_port, open_transport, serial_ports
from device_agent.transports.serial_port import SerialSettings, SerialTransport, explain_failure


def plug_in(monkeypatch, *boards):
    """Stand in for the system's list: a built-in UART, and (name, serial number) USB boards."""
    common = {"location": "1-1:1.0", "description": "n/a"}
    found = [SimpleNamespace(device="/dev/ttyS0", vid=None, pid=None, **common)]
    for name, number in boards:
        found.append(SimpleNamespace(device=name, vid=0x483, pid=1, serial_number=number, **common))
    monkeypatch.setattr(discovery.list_ports, "comports", lambda: found)


def test_the_one_usb_port_is_the_obvious_one(monkeypatch):
    plug_in(monkeypatch, ("/dev/ttyACM0", "A"))
    assert [port.name for port in serial_ports()] == ["/dev/ttyACM0", "/dev/ttyS0"]
    assert obvious_port(serial_ports()) == "/dev/ttyACM0"


@pytest.mark.parametrize(
    ("boards", "words"),
    [([], "no USB serial port"), ([("COM10", "A"), ("COM3", "B")], "several ports: COM3, COM10")],
)
def test_no_port_is_guessed(monkeypatch, boards, words):
    plug_in(monkeypatch, *boards)
    with pytest.raises(PortError, match=words):
        obvious_port(serial_ports())


def test_a_board_is_found_again_under_another_name(monkeypatch):
    plug_in(monkeypatch, ("/dev/ttyACM0", "A"), ("/dev/ttyACM1", "B"))
    identity = discovery.identity_of("/dev/ttyACM0")
    plug_in(monkeypatch, ("/dev/ttyACM0", "B"), ("/dev/ttyACM2", "A"))
    assert discovery.find_again(identity) == "/dev/ttyACM2"


def test_adapters_that_share_a_serial_number_are_not_mixed_up(monkeypatch):
    plug_in(monkeypatch, ("/dev/ttyUSB0", "0001"), ("/dev/ttyUSB1", "0001"))
    assert discovery.identity_of("/dev/ttyUSB0") is None


@pytest.mark.parametrize(
    ("error", "platform", "words"),
    [
        (serial.SerialException(errno.EACCES, "could not open port"), "linux", "dialout"),
        (serial.SerialException(errno.EBUSY, "could not open port"), "darwin", "busy"),
        (serial.SerialException("could not open port: PermissionError(13)"), "win32", "busy"),
        (serial.SerialException("could not open port: FileNotFoundError(2)"), "win32", "no such"),
    ],
)
def test_failures_to_open_say_what_to_do(error, platform, words):
    assert words in explain_failure(error, platform)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("{tmp}/missing", "no such port"),
        ("{tmp}", "not a serial port"),
        ("{tmp}/plain", "file:PATH"),
        ("tcp://127.0.0.1", "tcp://HOST:PORT"),
        ("tcp://127.0.0.1:99999", "tcp://HOST:PORT"),
        ("127.0.0.1:5000", "tcp://127.0.0.1:5000"),
        ("carrier-pigeon://x", "Check --port"),
    ],
)
def test_a_wrong_port_is_explained(tmp_path, name, words):
    (tmp_path / "plain").write_text("kept")
    with pytest.raises(PortError, match=words):
        open_transport(name.format(tmp=tmp_path))
    assert (tmp_path / "plain").read_text() == "kept"


def test_a_refused_connection_is_explained():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(PortError, match=r"cannot connect .* is running"):
            open_transport(f"tcp://127.0.0.1:{unused.getsockname()[1]}")


@pytest.mark.parametrize("dtr", [True, False])
def test_opening_never_gives_the_pulse_that_resets_an_esp32(monkeypatch, dtr):
    posix = pytest.importorskip("serial.serialposix")
    both = posix.TIOCM_DTR | posix.TIOCM_RTS
    states, real = [both], posix.fcntl.ioctl  # The kernel raises both lines on opening.

    def ioctl(descriptor, request, *rest):
        if request not in (posix.TIOCMBIS, posix.TIOCMBIC):
            return real(descriptor, request, *rest)
        [line] = struct.unpack("I", rest[0])
        states.append(states[-1] | line if request == posix.TIOCMBIS else states[-1] & ~line)

    monkeypatch.setattr(posix.fcntl, "ioctl", ioctl)
    ends = os.openpty()
    SerialTransport(os.ttyname(ends[1]), SerialSettings(dtr=dtr)).close()
    for end in ends:
        os.close(end)
    assert posix.TIOCM_RTS not in states
    assert states[-1] == (both if dtr else 0)
