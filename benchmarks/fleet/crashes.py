"""Kills the service's processes, restarts its database and fills its disk, in the midst of work.

    python -m benchmarks.fleet.crashes [--kills 20] [--seed 1] [--small-disk DIR]

Afterwards all that was acknowledged must be there, and no job may be left. Linux only. Without
--small-disk, a limit on the size of files stands in for the full disk.
"""

import argparse
import shutil
import tempfile
from functools import partial
from pathlib import Path

from tests.system.crashes import cluster, single_process

LARGEST_SMALL_DISK = 256 << 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=20, help="for each set-up")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--small-disk", type=Path, help="an empty file system that may be filled")
    options = parser.parse_args()
    if options.small_disk and shutil.disk_usage(options.small_disk).total > LARGEST_SMALL_DISK:
        parser.error("--small-disk is filled to the brim, so it must be 256 MiB at most")
    has_s3 = shutil.which("weed") is not None
    store = "S3" if has_s3 else "a shared folder (SeaweedFS's `weed` is not on the PATH)"
    runs = {
        "One process on SQLite": partial(single_process, disk=options.small_disk),
        f"Two API processes and two workers on PostgreSQL and {store}": partial(cluster, s3=has_s3),
    }
    failed = False
    for name, run in runs.items():
        with tempfile.TemporaryDirectory() as folder:
            results = run(Path(folder), options.kills, options.seed)
        print(name, *(f"  {key:22} {value}" for key, value in results.items()), sep="\n")
        failed |= bool(results["lost"] or results["stuck"] or results["answered 500"])
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
