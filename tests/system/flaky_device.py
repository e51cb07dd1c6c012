"""Simulated devices, each with the real C receiver, whose cables and power are unreliable."""

import math
import random
from collections.abc import Callable
from functools import cache

from blobtool.blob import Blob
from blobtool.delta import diff
from blobtool.release import PrivateKey, PublicKey, release_of, sign
from blobtool.update import build_update
from device_agent.link import Session
from device_agent.sim import DeviceSpec, LineSettings, PartitionSpec, SimDevice
from device_agent.sim.rig import Rig, VirtualPort

PRODUCT = "meter"
BUILDS = [("mx25r6435f", 2), ("stm32l4", 2), ("mx25r6435f", 2), ("mx25r6435f", 1)]
"""The flash part, and the number of slots."""
MOST_FAULTS = 3
FACTORY_KEY = PrivateKey.generate()


@cache
def factory_update(data: bytes) -> bytes:
    blob = Blob.parse(data)
    release = sign(release_of(blob, PRODUCT, "model", 1), FACTORY_KEY)
    return build_update(release.to_bytes(), diff(None, blob))


class Cable(VirtualPort):
    def __init__(self, device: "FlakyDevice", line: LineSettings) -> None:
        super().__init__(Rig(device, line))
        self._device = device

    def write(self, data: bytes) -> None:
        """A fault is set when the first large frame shows that an update has begun."""
        if len(data) > 100:
            self._device.set_fault(self)
        was_plugged = self._back_at is None
        try:
            super().write(data)
        finally:
            self._device.dropped_links += was_plugged and self._back_at is not None


class FlakyDevice(SimDevice):
    def __init__(
        self, seed: int, first: Blob, key: PublicKey, self_test: Callable[[bytes], bool]
    ) -> None:
        self.power_cuts = self.dropped_links = 0
        self._chance, self._has_started = random.Random(seed), False
        self._faults: list[str] = []
        self._is_armed = False
        geometry, slots = self._chance.choice(BUILDS)
        size = len(first.data) * 5 // 4 + 4096
        place = PartitionSpec(slot_size=size, slots=slots, staging_size=size, local_size=0)
        spec = DeviceSpec(PRODUCT, (place,), geometry, keys=(FACTORY_KEY.public, key))
        super().__init__(spec, self_test=self_test)
        self.install(factory_update(first.data))
        # A one-slot update writes everything two or three times.
        self._operations = (self.chip.writes + self.chip.erases) * (1 if slots == 2 else 3)
        self._has_started = True

    def plan_faults(self) -> None:
        self.power_cuts = self.dropped_links = 0
        count = self._chance.randint(0, MOST_FAULTS)
        self._faults = self._chance.choices(["link", "power"], k=count)

    def open(self) -> Session:
        """If the power stayed off, somebody has switched it on again by now."""
        if not self.chip.powered:
            self.reboot()
        self._is_armed = False
        seed = self._chance.getrandbits(32)
        return Session(Cable(self, LineSettings(damage=1e-4, seed=seed)))

    def set_fault(self, cable: Cable) -> None:
        if self._is_armed or not self._faults:
            return
        self._is_armed, is_brief = True, self._chance.random() < 0.5
        if self._faults.pop() == "link":
            cable.unplug_after(self._chance.randrange(600), 1.0 if is_brief else math.inf)
        else:
            self.restart_after = 0.5 if is_brief else None
            moment = self._chance.randint(1, self._operations)
            self.cut_power_after(moment, self._chance.getrandbits(16))

    def reboot(self) -> None:
        self.power_cuts += self._has_started and not self.chip.powered
        super().reboot()

    def model_after_restart(self) -> bytes | None:
        """What flash alone gives. A cut that is still due may strike during the start."""
        self.reboot()
        while not self.chip.powered:
            self.reboot()
        return self.model()
