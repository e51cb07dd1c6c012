"""A million events against the fleet's promises, and the old faults that they bring to light.

python -m benchmarks.fleet.simulation [--events N] [--seed N] [--faults]
"""

import argparse
import itertools
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.service.simulation.faults import FAULTS, put_back, remembering_patches
from tests.service.simulation.ledger import Broken
from tests.service.simulation.world import World, make_template

EVENTS_PER_WORLD = 5000
WORLDS_PER_FAULT = 12
FEWEST_FOUND = 5


def play(template: Path, seed: int) -> tuple[Counter[str], Broken | None]:
    world = World(template, template.with_name("world"), seed)
    try:
        world.run(EVENTS_PER_WORLD)
    except Broken as broken:
        return world.events, broken
    finally:
        shutil.rmtree(world.folder)
    return world.events, None


def search(template: Path, first_seed: int, events: int) -> bool:
    played: Counter[str] = Counter()
    faults = 0
    for seed in itertools.count(first_seed):
        counts, broken = play(template, seed)
        played += counts
        if broken:
            faults += 1
            print(f"seed {seed}: {broken}", flush=True)
        if seed % 10 == 9:
            print(f"{played.total():,} events so far", flush=True)
        if played.total() >= events:
            break
    print(", ".join(f"{name} {count:,}" for name, count in played.most_common()))
    seconds = time.process_time()
    print(f"{played.total():,} events in {seconds:,.0f} CPU seconds, and {faults} broken promises")
    return not faults


def find_faults(template: Path) -> bool:
    found = 0
    for fault in FAULTS:
        for seed in range(WORLDS_PER_FAULT):
            with put_back(fault):
                counts, broken = play(template, seed)
            if broken:
                assert not play(template, seed)[1], f"seed {seed} fails without the fault too"
                break
        found += bool(broken)
        where = f"seed {seed}, event {counts.total()}, {broken}" if broken else "NOT FOUND"
        print(f"{fault}: {where}", flush=True)
    return found >= FEWEST_FOUND


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--faults", action="store_true", help="put the old faults back instead")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, remembering_patches():
        template = make_template(Path(folder) / "template")
        if options.faults:
            sys.exit(not find_faults(template))
        sys.exit(not search(template, options.seed, options.events))


if __name__ == "__main__":
    main()
