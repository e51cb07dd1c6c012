"""What devices and gateways send and receive. Unknown keys are ignored, both ways."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from blobtool.api.common import (
    Action,
    Attributes,
    Count,
    DeviceName,
    Id,
    Key,
    Line,
    Sha256,
    Tags,
    Text,
)
from blobtool.release import Abilities


class Enrolment(BaseModel):
    name: DeviceName
    secret: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{32,128}$")] | None = Field(
        default=None,
        description="Random, stored first. With it, a lost answer can be asked for again.",
    )


class Status(BaseModel):
    """The device as it is now. Send it at start and after an update, and never from a queue."""

    abilities: Abilities
    attributes: Attributes = {}
    board: Line | None = Field(
        default=None, description="The hardware's own id. With it, a replaced board is noticed."
    )


class Registration(Status):
    name: DeviceName
    tags: Tags = Field(default=[], description="Given to the device when it is first registered.")


class Offer(BaseModel):
    attempt: int = Field(description="Names this offer in reports.")
    partition: str
    sha256: str = Field(description="The version that it installs.")
    kind: Literal["delta", "full"]
    action: Action = Field(
        default="install", description="Any other is an order: a release alone, with no trial."
    )
    url: str = Field(description="The update's bytes. The same URL always gives the same bytes.")
    size: int
    digest: str = Field(description="The SHA-256 of those bytes.")


class Poll(BaseModel):
    poll_after: int = Field(description="Seconds until the next poll.")
    update: Offer | None = None
    preparing: bool = Field(default=False, description="An update is due, and is being made.")


class Report(BaseModel):
    """What came of an offer. It may be sent twice, late or out of order.

    A dropped link or a power cut is no failure: poll, and carry on.
    """

    attempt: Id
    state: Literal["downloading", "trial", "confirmed", "failed", "reverted"]
    error: Text | None = Field(default=None, description="In words.")
    code: Annotated[int, Field(ge=-(2**15), lt=2**15)] | None = Field(
        default=None,
        description="The receiver's error code. Send it with every refusal.",
    )
    offset: Count = Field(
        default=0,
        description="Bytes received. Only a higher one keeps a download from going silent.",
    )


class Readings(BaseModel):
    """Recent averages of how a version does on this device, such as confidence or latency."""

    model_config = ConfigDict(ser_json_inf_nan="null")

    sha256: Sha256
    metrics: Annotated[dict[Key, float | None], Field(max_length=50)] = Field(
        description="Send null or NaN for a value that is not a number: it is the worst reading."
    )
    partition: Line | None = None
    at: Annotated[float, Field(ge=0, le=2**53)] | None = Field(
        default=None, description="Unix time or a counter. A reading with a lower one is dropped."
    )
