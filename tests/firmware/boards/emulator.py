"""An example board in QEMU, with a tap on its UART that can cut the power."""

import re
import select
import socket
import subprocess
import threading
import time
from contextlib import suppress

from tests.support import need_program

FLASH_SIZE = 8 << 20
_ANSWER = re.compile(rb"digit (\d), confidence (\d\.\d{3})\r\n")


class Emulator:
    """A host reaches the UART at `port`, which stays the same when the board is restarted."""

    def __init__(self, firmware, flash=None):
        """With a file for its flash it is the AST1030, and otherwise the micro:bit."""
        self.firmware, self.flash, self._machine = firmware, flash, ("-M", "microbit")
        if flash:
            flash.write_bytes(b"\xff" * FLASH_SIZE)
            drive = f"file={flash},format=raw,if=mtd,index=2"
            self._machine = "-M", "ast1030-evb,spi-model=mx25l6405d", "-drive", drive
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"
        self._qemu = self._tap = None

    def power_on(self, cut_after=None, offline_until_answer=False):
        """Start QEMU. It is killed once the host has sent `cut_after` bytes."""
        self.received, self.printed, self._offline = 0, bytearray(), offline_until_answer
        uart, far_end = socket.socketpair()
        with far_end:
            command = [
                need_program("qemu-system-arm"),
                *(*self._machine, "-kernel", self.firmware),
                *("-display", "none", "-monitor", "none", "-nic", "none"),
                *("-chardev", f"socket,id=uart,fd={far_end.fileno()}", "-serial", "chardev:uart"),
            ]
            self._qemu = subprocess.Popen(command, pass_fds=[far_end.fileno()])
        self._tap = threading.Thread(target=self._relay, args=(uart, cut_after), daemon=True)
        self._tap.start()

    def wait_for_cut(self):
        assert self._qemu.wait(timeout=120) == -9
        self._tap.join()

    def power_off(self):
        self._qemu.kill()
        self.wait_for_cut()

    def close(self):
        if self._qemu:
            self.power_off()
        self._listener.close()

    def answer(self, first=False):
        """The next digit and confidence that the firmware prints, or the first since power-on."""
        start, deadline = 0 if first else len(self.printed), time.monotonic() + 120
        while not (found := _ANSWER.search(bytes(self.printed), start)):
            assert time.monotonic() < deadline and self._qemu.poll() is None, "the board is silent"
            time.sleep(0.02)
        return int(found[1]), float(found[2])

    def _relay(self, uart, cut_after):
        hosts = []
        with uart:
            while True:
                self._offline = self._offline and not _ANSWER.search(self.printed)
                others = [] if self._offline else hosts or [self._listener]
                source = select.select([uart, *others], [], [])[0][0]
                if source is self._listener:
                    hosts = [self._listener.accept()[0]]
                    hosts[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                elif not (data := _receive(source)):
                    for host in hosts:
                        host.close()
                    if source is uart:
                        return
                    hosts = []
                elif source is uart:
                    self.printed += data
                    _send(hosts, data)
                else:
                    self.received += len(data)
                    _send([uart], data)
                    if cut_after is not None and self.received >= cut_after:
                        self._qemu.kill()


def _receive(source):
    try:
        return source.recv(4096)
    except ConnectionError:
        return b""


def _send(targets, data):
    for target in targets:
        with suppress(ConnectionError):
            target.sendall(data)
