"""Fuzzes updates, releases, stored state and link frames under the sanitizers. Needs clang.

    python -m benchmarks.receiver_fuzz [--seconds N]

After a failure, its input stays in the folder that is printed first.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from tests.receiver import fuzzers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=20, help="for each target")
    limit = f"-max_total_time={parser.parse_args().seconds}"
    folder = Path(tempfile.mkdtemp(prefix="receiver-fuzz-"))
    print(folder, flush=True)
    fuzzers.build(folder)
    for target in fuzzers.TARGETS:
        print(f"{target}: {fuzzers.fuzz(folder, target, limit):,} inputs, no finding", flush=True)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
