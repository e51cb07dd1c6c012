"""The NOR model is as hostile as the parts that it stands for."""

import pytest

from blobtool.update import StatusCode
from tests.receiver.rig import Device, ffi
from tests.receiver.updates import update, version

DATA = bytes(range(64)) * 8


class Chip:
    def __init__(self, geometry):
        self.device = Device(geometry)
        self.nor, self.flash = self.device.chip, self.device.chip.flash

    def erase(self, offset=0, size=None):
        size = size or self.device.lib.blob_sector_size(ffi.addressof(self.flash), offset)
        return self.flash.erase(self.flash.user, offset, size)

    def program(self, data, offset=0):
        return self.flash.program(self.flash.user, offset, data, len(data))

    def read(self, size=512):
        to = ffi.new("uint8_t[]", size)
        return None if self.flash.read(self.flash.user, 0, to, size) else bytes(to)


@pytest.mark.parametrize(
    ("geometry", "blank"),
    [("mx25r6435f", b"\xff" * 512), ("psoc6", bytes(512)), ("lpc55s69", None), ("nrf54l", DATA)],
    ids=["ones", "zeros", "unreadable", "unchanged"],
)
def test_erased_flash_reads_as_on_the_real_part(geometry, blank):
    chip = Chip(geometry)
    assert (chip.erase(), chip.program(DATA), chip.read()) == (0, 0, DATA)
    assert (chip.erase(), chip.read()) == (0, blank)


@pytest.mark.parametrize(
    ("misuse", "rule"),
    [
        (lambda chip: chip.program(b"\xff" * 8) or chip.program(bytes(8)), "second write"),
        (lambda chip: chip.program(bytes(8), 4), "part of a unit"),
        (lambda chip: chip.program(bytes(8), chip.flash.size), "outside"),
        (lambda chip: chip.erase(1024), "other than a sector"),
        (lambda chip: chip.erase(0, 4096), "other than a sector"),
        (lambda chip: chip.flash.program(chip.flash.user, 0, chip.nor.cells + 64, 8), "mapped"),
    ],
)
def test_misuse_fails_and_is_named(misuse, rule):
    chip = Chip("stm32l4")
    assert misuse(chip) != 0
    assert rule in ffi.string(chip.nor.violation).decode()


def test_uneven_sectors_have_their_own_sizes_times_and_counts():
    chip = Chip("stm32f4")
    wear = chip.nor.wear = ffi.new("uint32_t[]", 32)
    assert [
        chip.erase(kib * 1024, size * 1024) for kib, size in [(48, 16), (64, 64), (256, 128)]
    ] == [0] * 3
    assert list(wear[0:8]) == [0, 0, 0, 1, 1, 0, 1, 0]
    assert chip.nor.microseconds == 500_000 + 2_000_000 + 4_000_000


@pytest.mark.parametrize("erasing", [False, True])
def test_a_torn_operation_can_read_well_once_and_differently_after(erasing):
    chip, histories = Chip("stm32h7"), []
    for seed in range(40):
        chip.erase()
        chip.nor.random, chip.nor.cut_in = seed, 1 + erasing
        assert chip.program(DATA) or chip.erase()
        assert chip.read() is None
        chip.nor.off = 0
        histories.append({chip.read() for _ in range(20)})
    blank = b"\xff" * 512
    assert {blank} in histories and {DATA} in histories
    assert any(reads == {blank, DATA, None} for reads in histories)
    assert any(len(reads - {blank, DATA, None}) > 1 for reads in histories)


def test_mapped_reads_fail_during_a_write_and_work_between_the_receivers_steps():
    old, new = version(1, 3000), version(2, 3000)
    device = Device().install(update(None, old))
    model, to, amid = device.hold(), ffi.new("uint8_t[]", len(old.data)), []

    def infer(chip):
        return device.lib.nor_mapped_read(chip, model.data, to, model.size)

    interrupt = ffi.callback("void(nor *)", lambda chip: amid.append(infer(chip)))
    device.chip.during = interrupt
    sent = update(old, new)
    given = ffi.new("blob_input *", (device.lend(sent), len(sent), 0))
    device.call("begin")
    while device.call("step", given) == StatusCode.BUSY:
        assert (infer(ffi.addressof(device.chip)), bytes(to)) == (0, old.data)
    assert set(amid) == {-1}
