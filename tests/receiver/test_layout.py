"""A configuration on which the promises cannot be kept is refused at start-up."""

import pytest

from blobtool.update import StatusCode
from tests.receiver.rig import Device, ffi
from tests.receiver.updates import update, version

# The path to a field, its new value or a function of the old one, and the verdict.
FAULTS = [
    (2, "config.product", ffi.NULL, StatusCode.NAME),
    (2, "config.partition_count", 0, StatusCode.CONFIG),
    (2, "config.crypto.hash_start", ffi.NULL, StatusCode.CONFIG),
    (2, "layout.name", ffi.NULL, StatusCode.NAME),
    (2, "layout.state.flash", ffi.NULL, StatusCode.CONFIG),
    (2, "layout.builtin_size", 10, StatusCode.BUILTIN),
    (2, "chip.flash.erase", ffi.NULL, StatusCode.CONFIG),
    (2, "chip.flash.write_size", 0, StatusCode.GEOMETRY),
    (2, "chip.flash.write_size", 24, StatusCode.GEOMETRY),
    (2, "chip.flash.write_size", 1024, StatusCode.GEOMETRY),
    (2, "chip.flash.sector_size", 0, StatusCode.GEOMETRY),
    (2, "chip.flash.sector_size", 3000, StatusCode.GEOMETRY),
    (2, "chip.flash.write_size", 512, StatusCode.BUFFER),
    (2, "config.buffer_size", 63, StatusCode.BUFFER),
    (2, "config.buffer_size", 0, StatusCode.BUFFER),
    (2, "chip.flash.size", lambda size: size - 4096, StatusCode.OUTSIDE),
    (2, "chip.flash.address", 0x90000004, StatusCode.ADDRESS),
    (2, "layout.local.offset", 2**32 - 4096, StatusCode.OUTSIDE),
    (2, "layout.state.size", 3 * 4096 - 1, StatusCode.ALIGNMENT),
    (2, "layout.state.size", 4 * 4096, StatusCode.OVERLAP),
    (2, "layout.local.offset", 0, StatusCode.OVERLAP),
    (2, "layout.state.size", 2 * 4096, StatusCode.STATE_AREA),
    (2, "layout.state.size", 0, StatusCode.STATE_AREA),
    (2, "layout.local.size", 4096, StatusCode.LOCAL_AREA),
    (1, "layout.staging.size", 0, StatusCode.AREA_SIZE),
    (1, "layout.scratch.size", 4096, StatusCode.SCRATCH_AREA),
]


@pytest.mark.parametrize(
    ("slots", "path", "value", "verdict"), FAULTS, ids=lambda x: str(x)[:24] * isinstance(x, str)
)
def test_a_fault_is_named_before_flash_is_touched(slots, path, value, verdict):
    owner = device = Device(slots=slots)
    *owners, field = path.split(".")
    for name in owners:
        owner = getattr(owner, name)
    setattr(owner, field, value(getattr(owner, field)) if callable(value) and value else value)
    assert device.boot() == verdict
    assert device.chip.programs + device.chip.erases == 0


def test_partitions_may_share_neither_a_name_nor_a_sector():
    device = Device(partitions=2)
    second = device.c.partitions[1]
    second.name = device.layout.name
    assert device.boot() == StatusCode.NAME
    second.name = device.text("x" * 17)
    assert device.boot() == StatusCode.NAME
    second.name, second.state.offset = device.text("x" * 16), device.layout.slots[1].offset
    assert device.boot() == StatusCode.OVERLAP


@pytest.mark.parametrize("shift", [1, 4, 8])
def test_a_built_in_model_must_be_aligned(shift):
    device = Device().build_in(version(0))
    device.layout.builtin += shift
    device.layout.builtin_size -= shift
    assert device.boot() == StatusCode.BUILTIN


def test_one_slot_needs_scratch_banks_as_large_as_its_sectors():
    device = Device("stm32f4", slots=1)
    layout = device.layout
    layout.state.offset, layout.state.size = layout.scratch.offset, 3 * 131_072
    layout.scratch.offset, layout.scratch.size, layout.local.size = 0, 32_768, 0
    assert device.boot() == StatusCode.SCRATCH_AREA


@pytest.mark.parametrize("size", [64, 100, 256, 512])
def test_any_buffer_from_the_smallest_works(size):
    device = Device("stm32h7")
    device.config.buffer_size = size
    assert device.boot() == StatusCode.OK
    assert device.install(update(None, version(1))).model() == version(1).data
