"""What a device would be offered if it were not pinned, by the rules that answer its polls."""

from typing import NamedTuple

from service.fleet.clocks import moment
from service.fleet.context import FleetTransaction
from service.fleet.queries import device_named, final_failures, situation_of
from service.fleet.rules.goals import Goal, why_blocked
from service.fleet.rules.polls import due_goals, why_given_up


class Outlook(NamedTuple):
    due: list[Goal]
    """Best first. Each has a route."""
    blocked: str | None
    """What keeps it from a version that is meant for it."""


def outlooks_without_pin(tx: FleetTransaction, name: str) -> dict[str, Outlook]:
    """By the partition's name."""
    device, outlooks = device_named(tx, name), {}
    lookups = tx.context.catalogs.lookups(tx, moment(tx).uptime)
    given_up = final_failures(tx, [device])
    for row in device.partitions:
        at = situation_of(device, row)._replace(pinned=None, is_pin_forced=False, is_held=False)
        goals = [
            g for g in lookups.goals(at, device.labels).all() if g.wanted.action != "retire-key"
        ]
        failures = given_up[row.id]
        due = due_goals(goals, failures)
        outlooks[row.name] = Outlook(due, why_blocked(goals) or why_given_up(goals, failures))
    return outlooks
