"""What a simulated device is made of, and where its areas lie in flash."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from blobtool.errors import BlobtoolError
from device_agent.sim._receiver import geometries

if TYPE_CHECKING:
    from blobtool.release import PublicKey
    from blobtool.update import EncryptionKey

ANY = "*"
LARGEST_FLASH = 1 << 30

_SMALLEST_BANK = 4096
_STATE_BANKS = 4
_SCRATCH_BANKS = 4


class Geometry(NamedTuple):
    sector_size: int
    erased: int
    rewrite_microseconds: int

    @property
    def longest_step(self) -> float:
        """Seconds. One step of the receiver rewrites at most a few banks."""
        sectors = max(1, _SMALLEST_BANK // self.sector_size)
        return 3 * sectors * self.rewrite_microseconds / 1e6


GEOMETRIES = {name: Geometry(*facts) for name, facts in geometries().items()}


@dataclass(frozen=True)
class PartitionSpec:
    """Sizes are rounded up to whole sectors."""

    name: str = "model"
    slot_size: int = 1 << 20
    slots: int = 2
    staging_size: int | None = None
    """With one slot. None is half the slot."""
    local_size: int = 1 << 16
    """Each half of the local area; 0 for none."""
    builtin: bytes | None = None
    interface: str | None = ANY
    io: str | None = None
    graph: str | None = ANY
    quantization: str | None = ANY


@dataclass(frozen=True)
class FleetSpec:
    """How a device that runs the C fleet client makes itself known."""

    name: str
    token: str
    """An enrolment token, or the device's own."""
    attributes: str | None = None
    """Lines of KEY=VALUE."""
    range_size: int = 0


@dataclass(frozen=True)
class DeviceSpec:
    product: str = "sim"
    partitions: tuple[PartitionSpec, ...] = (PartitionSpec(),)
    geometry: str = "mx25r6435f"
    keys: tuple["PublicKey", ...] = ()
    """With any, the device takes only signed updates."""
    allow_read: bool | None = None
    """None: only without keys of either kind."""
    allow_pull: bool = True
    allow_overwrite: bool = False
    runtime: str | None = None
    format: str | None = None
    operators: tuple[str, ...] | None = None
    """None: every operator."""
    accelerator: str | None = ANY
    arena: int = 0
    device_id: str | None = None
    buffer_size: int = 4096
    """The link's."""
    timed: bool = False
    """Whether flash takes as long as the real part's."""
    halts: bool = False
    """Whether bytes that arrive during a flash operation are lost, as on an nRF52."""
    encryption_key: "EncryptionKey | None" = None
    """With one, the device takes only patches that are encrypted for it."""
    fleet: FleetSpec | None = None


class FlashArea(NamedTuple):
    offset: int
    size: int


class Layout(NamedTuple):
    """One partition's areas, in the order in which they lie."""

    first_slot: FlashArea
    second_slot: FlashArea
    state: FlashArea
    staging: FlashArea
    scratch: FlashArea
    local: FlashArea


def geometry_of(spec: DeviceSpec) -> Geometry:
    if spec.geometry not in GEOMETRIES:
        known = ", ".join(GEOMETRIES)
        raise BlobtoolError(f"there is no flash part {spec.geometry}. Choose one of: {known}.")
    return GEOMETRIES[spec.geometry]


def lay_out(spec: DeviceSpec) -> tuple[list[Layout], int]:
    """Each partition's areas, back to back from offset 0, and the size of the flash."""
    sector, end, layouts = geometry_of(spec).sector_size, 0, []
    for partition in spec.partitions:
        areas = []
        for size in _sizes(partition, sector):
            areas.append(FlashArea(end if size else 0, size))
            end += size
        layouts.append(Layout(*areas))
    if end > LARGEST_FLASH:
        raise BlobtoolError(f"the flash would take {end:,} bytes, over 1 GiB. Use smaller slots.")
    return layouts, end


def check_names(spec: DeviceSpec) -> None:
    names = [partition.name for partition in spec.partitions]
    if not 0 < len(set(names)) == len(names) <= 64:
        raise BlobtoolError("a device has 1 to 64 partitions. Give each a name of its own.")
    _check_text("product", spec.product, 32)
    for name in names:
        _check_text("partition's name", name, 16)
    for text in spec.device_id, spec.runtime, *(spec.operators or ()):
        if text is not None:
            _check_text("device id, runtime or operator", text, 255)


def _check_text(what: str, text: str, limit: int) -> None:
    if not text.isprintable() or not 0 < len(text.encode()) <= limit:
        raise BlobtoolError(f"the {what} must be 1 to {limit} bytes of printable text.")


def _sizes(partition: PartitionSpec, sector: int) -> tuple[int, ...]:
    def whole(size: int) -> int:
        return -(-size // sector) * sector

    bank, slot = max(sector, _SMALLEST_BANK), whole(partition.slot_size)
    if slot < _SMALLEST_BANK or partition.staging_size == 0:
        raise BlobtoolError("a slot must have 4 KiB or more, and a staging area cannot be empty.")
    state, local = _STATE_BANKS * bank, 2 * whole(partition.local_size)
    if partition.slots == 2:
        return slot, slot, state, 0, bank * (sector > _SMALLEST_BANK), local
    staging = whole(slot // 2 if partition.staging_size is None else partition.staging_size)
    return slot, 0, state, staging, _SCRATCH_BANKS * bank, local
