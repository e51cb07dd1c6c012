"""What a gateway is told: the service, and the ports of its devices."""

import glob
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from blobtool.api.common import Attributes, DeviceName, Line, Tags


def _no_truth_value(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("give a number")
    return value


_NUMBER = BeforeValidator(_no_truth_value)
Baud = Annotated[int, Field(ge=1200, le=100_000_000)]
Seconds = Annotated[float, Field(ge=0.1, le=86400), _NUMBER]


class _Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, str_strip_whitespace=True, use_attribute_docstrings=True
    )


class DeviceConfig(_Settings):
    port: Annotated[Line, Field(min_length=1)]
    """A serial port, a pattern of them with `*`, or tcp://HOST:PORT."""
    name: DeviceName | None = None
    """By default the id that the device reports, or else the gateway's name and the port."""
    baud: Baud = 115200
    dtr: bool = True
    timeout: Seconds = 5
    tags: Tags = []
    attributes: Attributes = {}

    @property
    def is_pattern(self) -> bool:
        return "*" in self.port and "://" not in self.port

    @model_validator(mode="after")
    def _one_name_one_port(self) -> Self:
        if self.is_pattern and self.name:
            raise ValueError("a port with `*` is many devices, so leave `name` out")
        return self


class GatewayConfig(_Settings):
    version: Literal[1] = 1
    server: str
    token_file: Path | None = None
    ca: Path | None = None
    certificate: Path | None = None
    state: Path | None = None
    """The folder for downloads and for reports that are not delivered yet."""
    cache_size: Annotated[int, Field(ge=0, le=2**50), _NUMBER] = 256 << 20
    concurrency: Annotated[int, Field(ge=1, le=256), _NUMBER] = 16
    """How many devices are served at once."""
    upload_trained: bool = True
    tags: Tags = []
    devices: Annotated[list[DeviceConfig], Field(min_length=1, max_length=10_000)]

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        seen = set()
        for device in self.devices:
            for key, value in ("port", device.port), ("name", device.name):
                if value and (key, value) in seen:
                    raise ValueError(f"two devices have the {key} {value}, so change one")
                seen.add((key, value))
        return self

    def attached(self) -> list[DeviceConfig]:
        """One entry a port, as of now. A port that is written out wins over a pattern."""
        found = [device for device in self.devices if not device.is_pattern]
        patterns = [device for device in self.devices if device.is_pattern]
        taken = {Path(device.port).resolve() for device in found} if patterns else set()
        for pattern in patterns:
            for port in sorted(glob.glob(pattern.port)):  # noqa: PTH207
                if (real := Path(port).resolve()) not in taken:
                    taken.add(real)
                    found.append(pattern.model_copy(update={"port": port}))
        return found
