"""What a token's limits mean for devices and rollouts.

A token that is limited to products sees only their devices, and only the rollouts that target one
of them. One that is limited to models sees every device, but can do nothing to it except pin it.
"""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import ColumnElement, and_, true

from blobtool.api.rollouts import RolloutPlan
from service.core.context import Transaction
from service.core.errors import ServiceError
from service.core.reach import Reach
from service.fleet.labels import TargetMatcher
from service.fleet.tables import RolloutRow


def devices_in_reach(tx: Transaction) -> ColumnElement[bool]:
    labels = tuple(f"\nproduct={product}\n" for product in tx.reach.products)
    return (
        TargetMatcher((), labels, ()).condition(tx.context.database.is_sqlite) if labels else true()
    )


def product_of(device: Mapping[str, Any]) -> str | None:
    """What it reported, or until then what it was listed as."""
    product: str | None = device["product"] or device["attributes"].get("product")
    return product


def rollouts_in_reach(tx: Transaction) -> ColumnElement[bool]:
    plan = RolloutRow.plan
    in_reach = and_(
        tx.reach.has_model(plan["model"].as_string()),
        tx.reach.has_product(plan["target", "attributes", "product"].as_string()),
    )
    # An order is filed under a model's name that it has nothing to do with.
    installs = plan["action"].as_string().is_(None) | (plan["action"].as_string() == "install")
    return and_(in_reach, installs) if tx.reach.models else in_reach


def confined(plan: RolloutPlan, reach: Reach) -> RolloutPlan:
    """The plan as this token may have it run."""
    if plan.action != "install":
        reach.require_all_models("send an order")
    reach.require_model(plan.model)
    plan = plan.model_copy(deep=True)
    if reach.products:
        named = {*plan.products, plan.target.attributes.get("product")} - {None}
        for product in named:
            reach.require_product(product)
        product, *others = named or reach.products
        if others:
            raise ServiceError("a limited token's rollout is for one product. Name it: --product.")
        # In the target, so that it neither counts nor overtakes anything on other devices.
        plan.target.attributes["product"] = str(product)
    if reach.needs_approval:
        plan.phases[0].approval = True
    return plan
