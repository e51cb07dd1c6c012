"""Tokens, roles, and the party that a token stands for."""

import hashlib
import secrets
from dataclasses import dataclass, field
from typing import Any

from service.core.errors import Forbidden
from service.core.reach import Actor, Reach

STAFF = "viewer", "publisher", "operator", "admin"
"""Each may do what those before it may."""
ROLES = *STAFF, "gateway", "enrolment", "device"
DEVICE_PREFIX = "bd_"


def new_token(prefix: str = "bt_") -> str:
    return prefix + secrets.token_hex(20)


def digest_of(token: str) -> str:
    """A token is 160 random bits, so a plain hash is as hard to undo as a slow one."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def roles_for(*least: str) -> list[str]:
    """These roles, and the staff above them."""
    above = (STAFF[STAFF.index(role) :] if role in STAFF else (role,) for role in least)
    return list(dict.fromkeys(role for roles in above for role in roles))


@dataclass(frozen=True)
class Principal:
    id: int
    """The device's id for the role `device`, and otherwise the token's."""
    name: str
    role: str
    reach: Reach = field(default_factory=Reach)

    @property
    def actor(self) -> Actor:
        return Actor(f"{self.role}:{self.name}", self.reach)

    def may(self, *least: str) -> bool:
        return self.role in roles_for(*least)

    def require(self, *least: str) -> None:
        if not self.may(*least):
            wanted = " or ".join(roles_for(*least))
            raise Forbidden(f"this token's role is {self.role}. Use one with the role {wanted}.")


def principal_from(token: Any) -> Principal:
    """`token` is a row of the table `tokens`."""
    reach = Reach(tuple(token.models), tuple(token.products), token.needs_approval)
    return Principal(token.id, token.name, token.role, reach)
