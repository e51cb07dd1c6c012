"""Models, versions, releases and deltas."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from blobtool.api.common import Line, Metrics, Name, Request, Text, VersionRef

RunUrl = Annotated[str, Field(pattern=r"^https?://[^\x00-\x20\x7f]+$", max_length=1000)]


class ModelInfo(BaseModel):
    name: str
    versions: int
    latest: str | None = Field(description="The newest version that was not trained on a device.")
    created_at: datetime


class Version(BaseModel):
    """One build of a version. Most versions have only one."""

    model: str
    sha256: str
    number: int = Field(description="1 for a model's first version, and so on.")
    variant: Annotated[str | None, BeforeValidator(lambda name: name or None)] = Field(
        default=None, description="Which build of the version this is. Null for the main one."
    )
    size: int
    label: str | None
    parent: str | None
    notes: str
    metrics: dict[str, float]
    origin: Literal["upload", "device", "merge"]
    commit: str | None = None
    run_url: str | None = Field(default=None, description="A link to its training run.")
    fitted_from: str | None = Field(
        default=None, description="The SHA-256 of the trained model's file that it stands for."
    )
    device: str | None = Field(description="The device that trained it.")
    steps: int | None
    samples: int | None
    warnings: list[str] = Field(description="Such as a change to a tensor declared frozen.")
    retired: bool
    created_at: datetime
    created_by: str


class VersionNotes(Request):
    label: Name | None = None
    notes: Text | None = None
    metrics: Metrics | None = None


class VersionChange(VersionNotes):
    """What can be said about a version later. Its bytes and parent never change."""

    retired: bool | None = None
    was: VersionNotes | None = Field(
        default=None,
        description="What you read. Only what differs from it is changed, and what somebody else "
        "has changed too is refused.",
    )


class Merge(Request):
    base: VersionRef
    children: Annotated[list[VersionRef], Field(max_length=1000)] = Field(
        default=[], description="By default, the newest child of the base from each device."
    )
    method: Literal["mean", "median"] = Field(
        default="mean", description="The mean weighs by samples."
    )
    label: Name | None = None
    notes: Text = ""


class VersionComparison(BaseModel):
    old: str
    new: str
    warnings: list[str]
    comparison: dict[str, Any] = Field(description="The layers, as `blobtool diff` gives them.")


class ReleaseInfo(BaseModel):
    id: int
    product: str
    partition: str
    sha256: str
    sequence: int
    key_id: str | None
    signed_by: Literal["service", "publisher"]
    withdrawn: bool = False
    created_at: datetime


class SigningKey(BaseModel):
    key_id: str
    public_key: str = Field(description="PEM, for the firmware or `blob-agent sim --trust`.")


class NewEncryptionKey(Request):
    product: Annotated[Line, Field(min_length=1)]
    secret: str = Field(pattern=r"^[0-9a-fA-F]{64}$", repr=False, description="In hex.")


class EncryptionKeyInfo(BaseModel):
    product: str
    key_id: str = Field(description="What a device that holds the key reports.")
    created_at: datetime
    warnings: list[str] = Field(default=[], description="Given only when the key is added.")


class DeltaPending(BaseModel):
    """The body of a 202: ask again after `Retry-After` seconds."""

    state: Literal["pending"] = "pending"


class Garbage(BaseModel):
    """What a collection removed, or would remove."""

    versions: list[str]
    kept: dict[str, str] = Field(description="Retired versions that must stay, and why.")
    deltas: int
    files: int
    bytes: int
    dry_run: bool
