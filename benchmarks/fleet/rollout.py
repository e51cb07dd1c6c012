"""A rollout to a fleet on five versions through dropped links and power cuts, and then a bad one.

    python -m benchmarks.fleet.rollout [--devices 1000] [--seed 1] [MODEL ...]

The service is a real process. Real gateways reach each simulated device over the real C link, on
a line that also damages one byte in 10,000. The seed fixes each device's faults, though not the
order in which threads run. It exits with 1 if any flash ends with the wrong model.
"""

import argparse
import tempfile
from pathlib import Path

from tests.system.rollout import run, shortfalls
from tests.system.versions import EXAMPLE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*", type=Path, default=[EXAMPLE], help="oldest first")
    parser.add_argument("--devices", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        results = run(Path(folder), options.devices, options.seed, options.models)
    for release, figures in results.items():
        print(f"The {release} release, on {options.devices:,} simulated devices")
        print(*(f"  {name:17} {value}" for name, value in figures.items()), sep="\n")
    if untrue := shortfalls(results, options.devices):
        raise SystemExit(f"Not true: {'; '.join(untrue)}.")


if __name__ == "__main__":
    main()
