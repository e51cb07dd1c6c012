"""Tokens, the audit log and webhooks."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, HttpUrl

from blobtool.api.common import Id, Line, Name, Request, Seconds, Tags

TokenRole = Literal["viewer", "publisher", "operator", "admin", "gateway", "enrolment"]
Role = TokenRole | Literal["device"]


class NewToken(Request):
    name: Name = Field(description="Gateway tokens of one name share their devices.")
    role: TokenRole
    expires_in_seconds: Annotated[Seconds, Field(gt=0)] | None = None
    uses: Id | None = Field(default=None, description="How many devices it may enrol or register.")
    tags: Tags = Field(default=[], description="Given to each of those devices.")
    models: Annotated[list[Name], Field(max_length=50)] = Field(
        default=[], description="The only models that it may see and use. By default, all."
    )
    products: Annotated[list[Annotated[Line, Field(min_length=1)]], Field(max_length=50)] = Field(
        default=[], description="Likewise. For an enrolment or a gateway, its devices' product."
    )
    needs_approval: bool = Field(
        default=False, description="Its rollouts wait until another token approves them."
    )


class TokenInfo(BaseModel):
    id: int
    name: str
    role: TokenRole
    tags: list[str]
    models: list[str] = []
    products: list[str] = []
    needs_approval: bool = False
    uses_left: int | None
    revoked: bool
    expires_at: datetime | None
    created_at: datetime


class IssuedToken(TokenInfo):
    token: str = Field(description="Shown once.")


class Identity(BaseModel):
    name: str
    role: Role


class Event(BaseModel):
    """An entry of the audit log, and the body of a webhook."""

    id: int
    at: datetime
    actor: str
    action: str = Field(description="Such as `rollout.halted`.")
    subject: str
    detail: dict[str, Any]


class NewWebhook(Request):
    url: HttpUrl
    events: Annotated[
        list[Annotated[str, Field(pattern=r"^[a-z_.*]{1,50}$")]], Field(min_length=1, max_length=50)
    ] = Field(
        default=["rollout.*", "version.*"], description="Actions, where `*` matches anything."
    )


class Webhook(BaseModel):
    id: int
    url: str
    events: list[str]
    created_at: datetime


class IssuedWebhook(Webhook):
    secret: str = Field(description="Shown once. Deliveries are signed with it.")


class Delivery(BaseModel):
    id: int
    event: int
    state: Literal["pending", "delivered", "failed"]
    tries: int
    error: str | None
