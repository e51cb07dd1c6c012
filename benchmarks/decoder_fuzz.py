"""Fuzzes the patch decoder under AddressSanitizer and UBSan. Needs clang.

    python -m benchmarks.decoder_fuzz [--seconds N]

After a failure, its input stays in the folder that is printed first.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from tests.delta import fuzzer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    limit = f"-max_total_time={parser.parse_args().seconds}"
    folder = Path(tempfile.mkdtemp(prefix="decoder-fuzz-"))
    print(folder, flush=True)
    fuzzer.build(folder)
    print(f"{fuzzer.fuzz(folder, limit):,} inputs, no finding")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
