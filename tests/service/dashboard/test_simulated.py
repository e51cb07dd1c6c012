"""Every page, in every role, in the states that the fleet's simulation reaches."""

from types import SimpleNamespace

import pytest

from blobtool.api.access import NewToken
from service.app import create_app
from service.core.paging import Paging
from service.fleet.queries import DeviceFilter, list_devices
from service.fleet.rollouts import list_rollouts
from service.tokens.principal import STAFF
from service.tokens.service import issue_token
from tests.service.dashboard.visitor import Visitor
from tests.service.simulation.world import World, make_template

MOST_WORLDS, EVENTS = 12, 1000
WANTED = {"running", "paused", "halted", "completed", "aborted", "rolled_back"}
EVERYWHERE = "fleet", "rollouts", "models", "models/digits", "models/digits/compare"
EVERYWHERE += "models/digits/versions/1", "rollouts/new?dry_run=1&version=digits/2", "audit"


class Onlooker:
    """Opens a rollout's or a device's page whenever it is in a state that none was in before."""

    def __init__(self):
        self.seen, self.visitors, self.valid_for = set(), [], None

    def __call__(self, world):
        """A world seldom pauses or aborts a rollout, so this does each once."""
        self.look_for_news(world)
        for action, state in ("pause", "paused"), ("abort", "aborted"):
            running = [s for s in world.ledger.stories.values() if s.state in ("running", "paused")]
            if running and state not in self.states:
                world.steer(running[0], action)
                self.look_for_news(world)

    @property
    def states(self):
        return {state[1] for state in self.seen}

    def look_for_news(self, world):
        with world.context.reading() as tx:
            rollouts = list_rollouts(tx, Paging()).items
            devices = list_devices(tx, Paging(), DeviceFilter()).items
        paths = {state_of_rollout(rollout): f"rollouts/{rollout.id}" for rollout in rollouts}
        paths |= {state_of_device(device): f"devices/{device.name}" for device in devices}
        news = {state: path for state, path in paths.items() if state not in self.seen}
        is_new_word = {state[:2] for state in news} - {state[:2] for state in self.seen}
        self.seen |= news.keys()
        lists = [f"fleet?stranded={r.id}&waiting={r.id}" for r in rollouts[:1]]
        if news:
            self.look(world, [*news.values(), *([*EVERYWHERE, *lists] if is_new_word else [])])

    def look(self, world, paths):
        """A restore makes a new service, and a step of the clock may end a session."""
        if self.valid_for != (now := (world.context, world.wall // 3600)):
            self.visitors, self.valid_for = sign_in_as_each(world.context), now
        for rank, visitor in enumerate(self.visitors):
            for path in paths:
                needs = "admin" if path == "audit" else "publisher" if "/new" in path else "viewer"
                visitor.get(path).says(
                    "Sign out", status=200 if rank >= STAFF.index(needs) else 403
                )


def state_of_rollout(rollout):
    progress = rollout.progress
    facts = rollout.is_held, rollout.is_overtaken, rollout.stranded, rollout.back_to
    facts += progress.failed + progress.reverted, progress.metrics, rollout.awaited
    return "rollout", rollout.state, *map(bool, facts)


def state_of_device(device):
    facts = [
        (bool(place.pinned), bool(place.blocked), last and last.cause, last and last.state)
        for place in device.partitions
        for last in [place.last_attempt]
    ]
    return "device", device.revoked, *facts


def sign_in_as_each(context):
    service = SimpleNamespace(app=create_app(context))
    with context.writing() as tx:
        tokens = [issue_token(tx, NewToken(name=role, role=role)).token for role in STAFF]
    return [Visitor(service, token) for token in tokens]


@pytest.mark.long
def test_every_page_renders(tmp_path):
    template, onlooker = make_template(tmp_path / "template"), Onlooker()
    for seed in range(MOST_WORLDS):
        World(template, tmp_path / str(seed), seed, onlooker).run(EVENTS)
        if not (missing := WANTED - onlooker.states):
            break
    assert not missing
