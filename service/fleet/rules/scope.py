"""The products and partitions that a rollout may be signed for.

A device names its own product and partitions, and could name somebody else's. So a rollout settles
its scope once, from its plan or from most of its devices, and no later claim widens it.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from blobtool.api.rollouts import RolloutPlan, Target
from service.fleet.rules.routes import Obstacle

Scope = dict[str, list[str]]
"""Partitions by product. It is empty, or a product's list is, until a device has been seen."""

UNSETTLED = Obstacle("unsettled", "the rollout has not counted this kind of device yet")


class ProductClaim(NamedTuple):
    product: str
    partition: str
    devices: int


def settled(
    scope: Scope,
    plan: RolloutPlan,
    claims: list[ProductClaim],
    shipped: set[tuple[str, str]],
    vouched: list[str],
    fleet_product: str | None,
) -> Scope:
    """`claims` are the target's, oldest device first. `shipped` is where the model has gone before.

    `vouched` are the products that an operator gave to devices of the target. That proves what
    they are, not that the model is meant for them, so it only helps to choose the one product.
    `fleet_product` is the whole fleet's commonest, for a target that has no device yet.
    """
    products = list(scope) or plan.named_products
    if not products:
        counted = [(claim.product, claim.devices) for claim in claims]
        known = {product for product, _ in shipped}
        if plan.target == Target():  # No device can claim its way into a target of everyone.
            usual = sorted(known & {product for product, _ in counted})
            usual = usual or _commonest(sorted(counted, key=lambda c: c[0] not in vouched), known)
        else:
            usual = _commonest(counted, known, {*vouched})
        products = usual or sorted(known) or [*filter(None, [fleet_product])]
    return {
        product: scope.get(product) or _partitions(plan, product, claims, shipped)
        for product in products
    }


def _partitions(
    plan: RolloutPlan, product: str, claims: list[ProductClaim], shipped: set[tuple[str, str]]
) -> list[str]:
    if plan.partition:
        return [plan.partition]
    counted = [(claim.partition, claim.devices) for claim in claims if claim.product == product]
    known = {partition for other, partition in shipped if other == product}
    usual = _commonest(counted, known)
    return sorted({*usual, *known, plan.model}) if usual else []


def _commonest(counted: Iterable[tuple[str, int]], *preferred: set[str]) -> list[str]:
    totals: Counter[str] = Counter()
    for name, devices in counted:
        totals[name] += devices
    return sorted(totals, key=lambda name: ([name not in p for p in preferred], -totals[name]))[:1]


def outside_scope(scope: Scope, product: str, partition: str) -> Obstacle | None:
    if not scope or scope.get(product) == []:
        return UNSETTLED
    if product not in scope:
        words = f"the rollout is for the product {' and '.join(scope)}, and this is a {product}"
        return Obstacle("product", f"{words}: if it should have it, name each with --product")
    if partition not in scope[product]:
        words = f"the rollout is not for a partition called {partition}"
        return Obstacle("partition", f"{words}: if it should be, start one with --partition")
    return None
