"""Every page, in every role, in the states that the fleet's simulation reaches."""

from types import SimpleNamespace

from blobtool.api.access import NewToken
from service.app import create_app
from service.core.paging import Paging
from service.fleet.queries import DeviceFilter, list_devices
from service.fleet.rollouts import list_rollouts
from service.tokens.principal import STAFF
from service.tokens.service import issue_token
from tests.service.dashboard.visitor import Visitor
from tests.service.simulation.world import World, make_template

SEEDS, EVENTS = (1, 2), 1500
EVERYWHERE = "fleet", "rollouts", "models", "models/digits", "models/digits/compare"
EVERYWHERE += "models/digits/versions/1", "rollouts/new?dry_run=1&version=digits/2", "audit"


class Onlooker:
    """Opens a rollout's or a device's page whenever it is in a state that none was in before."""

    def __init__(self):
        self.seen = set()

    def __call__(self, world):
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
            look(world.context, [*news.values(), *([*EVERYWHERE, *lists] if is_new_word else [])])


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


def look(context, paths):
    service = SimpleNamespace(app=create_app(context))
    for role in STAFF:
        with context.writing() as tx:
            token = issue_token(tx, NewToken(name=role, role=role)).token
        visitor = Visitor(service, token)
        for path in paths:
            needs = "admin" if path == "audit" else "publisher" if "/new" in path else "viewer"
            visitor.get(path).says(status=200 if STAFF.index(role) >= STAFF.index(needs) else 403)


def test_every_page_renders(tmp_path):
    template, onlooker = make_template(tmp_path / "template"), Onlooker()
    for seed in SEEDS:
        World(template, tmp_path / str(seed), seed, onlooker).run(EVENTS)
    reached = {state[1] for state in onlooker.seen if state[0] == "rollout"}
    assert reached >= {"running", "paused", "halted", "completed", "aborted", "rolled_back"}
