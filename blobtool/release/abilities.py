"""What a device reports about itself, so that a host never has to guess."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from blobtool.errors import BlobtoolError

if TYPE_CHECKING:
    from blobtool.delta import Profile

Text = Annotated[str, Field(max_length=255, pattern=r"^[^\x00]*$")]
Number = Annotated[int, Field(ge=0, lt=2**32)]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
KeyId = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]


class _FromDevice(BaseModel):
    # A newer device may report more than this version knows.
    model_config = ConfigDict(frozen=True, extra="ignore", use_attribute_docstrings=True)


class Formats(_FromDevice):
    """The newest version of each format that the device reads."""

    release: Number = 1
    update: Number = 1
    link: Number = 1
    codec: Number = 1
    """It also has every codec below this one."""
    memory: Number = 3072
    """Bytes of patch decoder state."""


class Failure(_FromDevice):
    """Why the last update was refused or dropped."""

    code: int = Field(ge=-(2**31), lt=2**32)
    message: Text = ""
    sha256: Sha256 | None = None


class Partition(_FromDevice):
    """The flash for one model. `interface` to `arena` are the firmware's `blob_expects`."""

    name: Text
    slot_size: Number
    slots: Literal[1, 2] = 2
    address: Number | None = None
    """Where the partition's first slot is."""
    erase_size: Number = 4096
    """The largest sector."""
    write_size: Number = 1
    window: Number = 0
    """With one slot, how far back a patch may read."""
    staging_size: Number = 0
    """With one slot, the room for a whole update."""
    destructive: bool = False
    """With one slot, whether a full image that cannot be staged may overwrite the model."""

    interface: Text | None = None
    io: Text | None = None
    graph: Text | None = None
    quantization: Text | None = None
    arena: Number | None = None

    floor: Number = 0
    """The lowest sequence number accepted, for a key that `floors` does not list."""
    floors: dict[KeyId, Number] = Field(default_factory=dict, max_length=16)
    active: Sha256 | None = None
    """The confirmed model, or the built-in one."""
    pending: Sha256 | None = None
    trial: Sha256 | None = None
    spare: Sha256 | None = None
    """The complete blob in the slot that the next update overwrites."""
    builtin: Sha256 | None = None
    running_io: Text | None = None
    """The running model's hash of inputs and outputs, for a host that lacks the model."""
    running_accelerator: Text | None = None
    updating: bool = False
    last_failure: Failure | None = None

    def floor_for(self, key_id: str | None) -> int:
        return self.floors.get(key_id or "", self.floor)


class Abilities(_FromDevice):
    """A device. `runtime` to `arena` are the firmware's `blob_runtime`."""

    product: Text
    runtime: Text | None = None
    format: Text | None = None
    operators: Annotated[tuple[Text, ...], Field(max_length=1024)] | None = None
    """None: every operator."""
    accelerator: Text | None = None
    arena: Number | None = None

    formats: Formats = Formats()
    key_ids: tuple[KeyId, ...] = Field(default=(), max_length=16)
    """The keys that it trusts and has not retired."""
    retired_key_ids: tuple[KeyId, ...] = Field(default=(), max_length=16)
    encryption_key_id: KeyId | None = None
    """If it holds an encryption key, it takes only patches that are encrypted for that key."""
    accepts_unsigned: bool = False
    allows_read: bool = False
    partitions: tuple[Partition, ...] = Field(min_length=1, max_length=64)

    def partition(self, name: str | None = None) -> Partition:
        """Find a partition by name or by address. Without either there must be only one."""
        if name is None and len(self.partitions) == 1:
            return self.partitions[0]
        matches = [p for p in self.partitions if p.name == name]
        if name is not None and (address := _as_address(name)) is not None:
            matches += [p for p in self.partitions if p.address == address]
        if matches:
            return matches[0]
        problem = "several partitions" if name is None else f"no partition {name}"
        names = ", ".join(p.name for p in self.partitions)
        raise BlobtoolError(f"the device has {problem}. Choose one of: {names}.")

    def profile(self, partition: str | None = None) -> "Profile":
        """The kind of patch that a partition can apply."""
        from blobtool.delta import Profile

        chosen = self.partition(partition)
        window = chosen.window if chosen.slots == 1 else 0
        return Profile(codec=self.formats.codec, memory=self.formats.memory, window=window)


def _as_address(text: str) -> int | None:
    try:
        return int(text, 0)
    except ValueError:
        return None
