"""Who acts, and within which limits of their token. Each transaction carries both."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, SQLColumnExpression, true

from service.core.errors import Forbidden


@dataclass(frozen=True)
class Reach:
    """With no model listed, every model is within reach. Likewise for products."""

    models: tuple[str, ...] = ()
    products: tuple[str, ...] = ()
    needs_approval: bool = False

    def has_model(self, name: SQLColumnExpression[str]) -> ColumnElement[bool]:
        return name.in_(self.models) if self.models else true()

    def has_product(self, name: SQLColumnExpression[str]) -> ColumnElement[bool]:
        return name.in_(self.products) if self.products else true()

    def require_model(self, name: str) -> None:
        if self.models and name not in self.models:
            raise _limited("model", self.models, f"use the model {name}")

    def require_product(self, name: str | None) -> None:
        if self.products and name not in self.products:
            raise _limited("product", self.products, f"act for {name or 'other products'}")

    def require_all_models(self, act: str) -> None:
        if self.models:
            raise _limited("model", self.models, act)

    def require_all(self, act: str) -> None:
        self.require_all_models(act)
        if self.products:
            raise _limited("product", self.products, act)

    def require_no_approval(self, act: str) -> None:
        if self.needs_approval:
            raise Forbidden(
                f"what this token ships needs another's approval, so it cannot {act}. "
                "Ask somebody else."
            )


def _limited(kind: str, names: tuple[str, ...], act: str) -> Forbidden:
    return Forbidden(
        f"this token is limited to the {kind} {' and '.join(names)}, so it cannot {act}. "
        "Use another token."
    )


@dataclass(frozen=True)
class Actor:
    """The party that a transaction runs for."""

    name: str
    """As the audit log shows it, such as `operator:ann`."""
    reach: Reach


SERVICE = Actor("service", Reach())
CONSOLE = Actor("console", Reach())
"""Somebody who runs `blob-service` with access to its database, and so needs no token."""
