"""The real C receiver on the NOR model (firmware/tests/rig.h), driven through cffi."""

import functools
import re
import subprocess
import tempfile
from pathlib import Path

import cffi

from blobtool.update import StatusCode, parse_report
from tests.support import C_FLAGS, ROOT, need_program

FIRMWARE = ROOT / "firmware"
INCLUDES = [f"-I{FIRMWARE / name}" for name in ("include", "adapters", "sim", "tests")]
RECEIVER = sorted(FIRMWARE.glob("src/receiver/*.c"))
DECODER = sorted(FIRMWARE.glob("src/patch/*.c"))
OTHERS = [
    *DECODER,
    *sorted(FIRMWARE.glob("src/decryption/*.c")),
    *sorted(FIRMWARE.glob("src/release/*.c")),
    *sorted(FIRMWARE.glob("sim/nor*.c")),
    FIRMWARE / "tests/rig.c",
]
GEOMETRIES = re.findall(r'\{"([\w-]+)"', (FIRMWARE / "sim/nor_geometries.c").read_text())
ALLOW_UNSIGNED, ALLOW_READ, ALLOW_PULL, ALLOW_OVERWRITE = 1, 2, 4, 8

ffi = cffi.FFI()


@functools.cache
def _workshop():
    """A folder for builds, with the headers' declarations read into `ffi`."""
    folder = tempfile.TemporaryDirectory(prefix="rig-")
    (Path(folder.name) / "stdint.h").touch()
    command = [need_program("cc"), "-E", "-P", "-nostdinc", f"-I{folder.name}", *INCLUDES]
    header = FIRMWARE / "tests/power_cuts.h"
    ffi.cdef(subprocess.run([*command, header], check=True, capture_output=True, text=True).stdout)
    return folder


@functools.cache
def _objects(sources, flags):
    folder = Path(tempfile.mkdtemp(dir=_workshop().name))
    command = ["cc", *C_FLAGS, "-O2", "-fPIC", *INCLUDES, f"-I{RECEIVER[0].parent}", *flags]
    subprocess.run([*command, "-c", *sources], check=True, cwd=folder)
    return {path.stem: path for path in folder.glob("*.o")}


@functools.cache
def library(*flags, flaw=None):
    """The receiver built with these flags. A flaw is (file, right text, wrong text)."""
    folder = Path(tempfile.mkdtemp(dir=_workshop().name))
    objects = dict(_objects(tuple(RECEIVER), flags))
    if flaw:
        name, right, wrong = flaw
        source = (RECEIVER[0].parent / name).read_text()
        assert source.count(right) == 1, f"{name} no longer has `{right}` once"
        (folder / name).write_text(source.replace(right, wrong))
        objects |= _objects((folder / name,), (*flags, "-w"))
    others = _objects((*OTHERS, FIRMWARE / "tests/power_cuts.c"), ())
    if (codec := "-DBLOB_WITH_ETHOS_U=1") in flags:
        others = others | _objects(tuple(DECODER), (codec,))
    built = folder / "rig.so"
    parts = [*objects.values(), *others.values(), "-lbearssl"]
    subprocess.run(["cc", "-shared", "-Wl,-z,defs", "-o", built, *parts], check=True)
    return ffi.dlopen(str(built))


def hex_of(pointer, size=32):
    return bytes(ffi.buffer(pointer, size)).hex() if pointer else None


class Device:
    """A booted rig. `c` is its struct; change `config`, `layout` or `chip`, then `boot`."""

    def __init__(self, geometry="mx25r6435f", slots=2, *, room=65536, partitions=1, lib=None):
        self.lib = lib or library()
        opened = self.lib.rig_open(geometry.encode(), slots, room, partitions)
        self.c = ffi.gc(opened, self.lib.rig_close)
        self.config, self.chip, self.layout = self.c.config, self.c.chip, self.c.partitions[0]
        self.flash = ffi.buffer(self.chip.cells, self.chip.flash.size)
        self._lent = []
        self.booted = self.boot()

    def lend(self, value, kind="uint8_t[]"):
        """C memory that lives as long as the device."""
        self._lent.append(ffi.new(kind, value))
        return self._lent[-1]

    def text(self, value):
        return self.lend(value.encode(), "char[]")

    def trust(self, *keys):
        self.config.allow &= ~ALLOW_UNSIGNED
        self.config.keys = [
            self.lend(key.public.point) if key else ffi.NULL for key in [*keys, None][:2]
        ]
        assert self.boot() == StatusCode.OK
        return self

    def decrypt_with(self, key):
        self.lib.rig_decrypt(self.c, self.lend(key.secret))
        assert self.boot() == StatusCode.OK
        return self

    def build_in(self, blob):
        memory = self.lend(len(blob.data) + 16)
        aligned = memory + -int(ffi.cast("uintptr_t", memory)) % 16
        ffi.memmove(aligned, blob.data, len(blob.data))
        self.layout.builtin, self.layout.builtin_size = aligned, len(blob.data)
        assert self.boot() == StatusCode.OK
        return self

    def call(self, name, *arguments):
        """`blob_NAME(receiver, ...)`, which must break no rule of the flash."""
        return self._checked(getattr(self.lib, f"blob_{name}")(self.c.receiver, *arguments))

    def _checked(self, code):
        assert not self.chip.violation, ffi.string(self.chip.violation)
        return StatusCode(code)

    def boot(self):
        self.chip.cut_in = 0
        return self._checked(self.lib.rig_boot(self.c))

    def send(self, update):
        return self._checked(self.lib.rig_send(self.c, update, len(update)))

    def finish(self):
        return self._checked(self.lib.rig_finish(self.c))

    def install(self, update):
        assert self._checked(self.lib.rig_install(self.c, update, len(update))) == StatusCode.OK
        return self

    def activate(self, partition=0):
        status = self.call("activate", partition)
        return self.finish() if status == StatusCode.BUSY else status

    def report(self, partition=0):
        report = ffi.new("blob_report *")
        assert self.call("describe", partition, report) == StatusCode.OK
        return report

    def tell(self):
        """The report for a host, parsed."""
        parts = []
        write = ffi.callback(
            "void(void *, void *, uint32_t)", lambda _, at, n: parts.append(ffi.buffer(at, n)[:])
        )
        self.lib.blob_write_report(self.c.receiver, ffi.new("blob_report_writer *", [write]))
        return parse_report(b"".join(parts))

    def hold(self, partition=0):
        model = ffi.new("blob_model *")
        self.call("hold", partition, model)
        return model

    def let_go(self, model):
        self.lib.blob_let_go(self.c.receiver, model)

    def model(self, partition=0):
        """The bytes that the application would run, or None."""
        model = self.hold(partition)
        data = bytes(ffi.buffer(model.data, model.size)) if model.size else None
        self.let_go(model)
        return data

    def refuses(self, update):
        """The status for an update, which must leave flash untouched."""
        before = self.chip.programs + self.chip.erases
        status = self.send(update)
        assert self.chip.programs + self.chip.erases == before
        return status

    def damage(self, area, offset):
        at = area.offset + offset
        self.flash[at] = bytes([self.flash[at][0] ^ 0x10])

    def record_offset(self):
        """Where the newest state record is, in flash."""
        return self.layout.state.offset + self.config.memory[0].at
