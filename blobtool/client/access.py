"""Tokens and webhooks."""

from collections.abc import Iterator
from dataclasses import dataclass

from blobtool.api.access import (
    Delivery,
    IssuedToken,
    IssuedWebhook,
    NewToken,
    NewWebhook,
    TokenInfo,
    Webhook,
)
from blobtool.api.common import Page
from blobtool.client.connection import Connection, route


@dataclass(frozen=True)
class Tokens:
    _connection: Connection

    def create(self, token: NewToken) -> IssuedToken:
        return self._connection.ask(IssuedToken, "POST", route("tokens"), token)

    def list(self) -> Iterator[TokenInfo]:
        return self._connection.each(Page[TokenInfo], route("tokens"))

    def revoke(self, id: int) -> None:
        self._connection.send("DELETE", route("tokens", id))


@dataclass(frozen=True)
class Webhooks:
    _connection: Connection

    def add(self, webhook: NewWebhook) -> IssuedWebhook:
        return self._connection.ask(IssuedWebhook, "POST", route("webhooks"), webhook)

    def list(self) -> Iterator[Webhook]:
        return self._connection.each(Page[Webhook], route("webhooks"))

    def remove(self, id: int) -> None:
        self._connection.send("DELETE", route("webhooks", id))

    def deliveries(self, id: int) -> Iterator[Delivery]:
        return self._connection.each(Page[Delivery], route("webhooks", id, "deliveries"))
