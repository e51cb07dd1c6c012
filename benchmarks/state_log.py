"""Finds the fewest power cuts that lose a finished commit of the state log. Needs spin.

    python -m benchmarks.state_log [--places N] [--events] [--reported] [BANKS ...]

The search is exhaustive. Five banks take minutes.
"""

import argparse
from itertools import count

from tests.receiver.state_log import counterexample


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("banks", nargs="*", type=int, default=[3, 4])
    parser.add_argument("--places", type=int, default=4, help="records in a bank")
    parser.add_argument("--events", action="store_true", help="show each sequence")
    parser.add_argument("--reported", action="store_true", help="count any commit that a boot saw")
    options = parser.parse_args()
    model = {"PLACES": options.places, "PROMISE": "REPORTED" if options.reported else "COMMITTED"}
    for banks in options.banks:
        for cuts in count(1):
            if events := counterexample(BANKS=banks, CUTS=cuts, **model):
                break
        print(f"{banks} banks survive {cuts - 1} cuts, and not {cuts}", flush=True)
        if options.events:
            print("".join(f"    {event}\n" for event in events))


if __name__ == "__main__":
    main()
