"""The C receiver and link on the NOR model. A status of -1 means that the power is off."""

_Area = tuple[int, int]
_Expects = tuple[str | None, str | None, str | None, str | None]

def geometries() -> dict[str, tuple[int, int, int]]:
    """By name: the sector size, the erased value, and microseconds to erase and fill a sector."""

class Device:
    def __init__(
        self,
        helper: object,
        cells: memoryview,
        geometry: str,
        product: str,
        partitions: tuple[tuple[str, tuple[_Area, ...], bytes | None, _Expects], ...],
        keys: tuple[bytes, ...],
        secret: bytes | None,
        allow: int,
        runtime: tuple[str | None, str | None, str | None, str | None, int],
        link: tuple[int, int, bool, str | None],
        /,
    ) -> None: ...
    def boot(self) -> int: ...
    def receive(self, data: bytes, /) -> int:
        """Give bytes to the link, and return how many fitted."""
    def step(self, now_ms: int, timed: bool, /) -> int:
        """Step the link until it is idle, has written, or if `timed` has spent time on flash."""
    def feed(self, update: bytes, /) -> int:
        """Give an update straight to the receiver."""
    def state(self, partition: int, /) -> tuple[bool, bool]:
        """Whether a model is pending, and whether one is on trial."""
    def model(self, partition: int, /) -> bytes | None: ...
    def hold(self, partition: int, wanted: bool, /) -> int: ...
    def activate(self, partition: int, /) -> int: ...
    def end_trial(self, partition: int, reason: int, /) -> int:
        """Confirm the model for a reason of 0, and otherwise revert it."""
    def save_local(self, partition: int, data: bytes, steps: int, samples: int, /) -> int: ...
    def set_metrics(self, pairs: tuple[tuple[str, float], ...], /) -> None: ...
    def cut(self, at_once: bool, operations: int, seed: int, /) -> None: ...
    def chip(self) -> tuple[bool, int, int, int, str | None]:
        """Powered, microseconds spent, erases, writes, and the first rule of the chip broken."""
    def fleet_join(
        self,
        helper: object,
        name: str,
        enrolment_token: str | None,
        device_token: str | None,
        attributes: str | None,
        range_size: int,
    ) -> int:
        """Start the fleet client, now and at each boot. `helper` has load, save and random."""
    def fleet_next(self, now_ms: int) -> tuple[str, str, bytes, int, int] | int:
        """A request's path, token, body and range, or the milliseconds to wait."""
    def fleet_answer(self, http_status: int, body: bytes, now_ms: int, retry_after: int) -> int: ...
    def fleet_measure(self, partition: int, name: str, value: float) -> int: ...
