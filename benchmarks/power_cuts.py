"""Cuts the power in the writes and erases of updates, on every flash geometry, in the simulator.

    python -m benchmarks.power_cuts [--all] [--encrypted] [--seed N] [GEOMETRY ...]

By default it samples 50 first cuts for each story. `--all` cuts in every operation, and goes
round again with other random bits until the story has had 2,000 cuts: first without the receiver's
repeated reads, and then with them. Up to four more cuts follow each first one, during recovery.
It exits 1 if any promise is broken.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from tests.receiver.rig import GEOMETRIES
from tests.receiver.stories import STORIES, Tally, cut_storm, cut_through, trusting

_LEAST_CUTS = 2000
_ROW = "{:<16} {:<10} {:>10} {:>8} {:>12} {:>12}  {}"


def thorough(geometry: str, story: str, seed: int, encrypted: bool) -> Tally:
    play = partial(cut_through, geometry, story, encrypted=encrypted)
    total, rounds = play(seed=seed, lib=trusting()), 1
    while (rounds < 2 or total.cuts < _LEAST_CUTS) and not total.broken:
        more, rounds = play(seed=seed + total.cuts), rounds + 1
        total = replace(
            more,
            cuts=total.cuts + more.cuts,
            cuts_in_recovery=total.cuts_in_recovery + more.cuts_in_recovery,
            most_resent=max(total.most_resent, more.most_resent),
        )
    return total


def tallies(
    geometry: str, everywhere: bool, seed: int, encrypted: bool
) -> Iterator[tuple[str, Tally]]:
    for story in STORIES:
        if everywhere:
            yield story, thorough(geometry, story, seed, encrypted)
        else:
            yield story, cut_through(geometry, story, cuts=50, seed=seed, encrypted=encrypted)
    if not encrypted:  # A storm has no update.
        yield "storm", cut_storm(geometry, 100_000 if everywhere else 200, seed=seed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("geometries", nargs="*", metavar="GEOMETRY", help=", ".join(GEOMETRIES))
    parser.add_argument("--all", action="store_true")
    parser.add_argument("--encrypted", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if unknown := set(options.geometries) - set(GEOMETRIES):
        parser.error(f"no geometry is called {', '.join(sorted(unknown))}")
    print(_ROW.format("flash", "story", "operations", "cuts", "in recovery", "most resent", ""))
    cuts = broken = 0
    for geometry in options.geometries or GEOMETRIES:
        for story, tally in tallies(geometry, options.all, options.seed, options.encrypted):
            verdict = f"BROKEN from cut {tally.broken_at}: {tally.broken}" if tally.broken else "ok"
            numbers = tally.operations, tally.cuts, tally.cuts_in_recovery, tally.most_resent
            print(_ROW.format(geometry, story, *numbers, verdict), flush=True)
            cuts += tally.cuts
            broken += bool(tally.broken)
    print(f"{cuts:,} cuts, {broken} broken promises")
    return int(broken > 0)


if __name__ == "__main__":
    sys.exit(main())
