"""The time and memory of the whole `blobtool pack` command, start-up included.

    python -m benchmarks.pack [--runs 7]

Targets: a 300 KB model in under 4 times the time of `python -c "import numpy"`; from 10 MB to
100 MB, time that grows linearly, and memory under 3 times the file plus 100 MB.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.model import tables

MB = 1_000_000
BLOBTOOL = Path(sys.executable).with_name("blobtool")

# A child's peak memory starts from its parent's, so a small process does the measuring.
MEASURE = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
wall, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([wall, usage.ru_utime + usage.ru_stime, peak]))
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    memory: float


def model_of(size: int, width: int) -> bytes:
    """A chain of int8 layers with a scale per channel and a bias, as the converter writes them."""
    random, root = np.random.default_rng(0), tables.one_layer()
    tensors, operators, buffers = [tables.tensor("input", [1, width], 0, tables.INT8)], [], [{}]
    for layer in range(round(size / (width * width + 28 * width))):
        first = len(tensors)
        for kind, shape, unit in (tables.INT8, [width, width], 1), (tables.INT32, [width], 4):
            grid = {2: random.random(width, np.float32), 3: np.zeros(width, np.int64)}
            tensors.append(tables.tensor(f"layer{layer}", shape, len(buffers), kind) | {4: grid})
            buffers.append({0: random.bytes(int(np.prod(shape)) * unit)})
        tensors.append(tables.tensor(f"output{layer}", [1, width], 0, tables.INT8))
        operators.append({1: tables.ints(first - 1, first, first + 1), 2: tables.ints(first + 2)})
    graph = {0: tensors, 1: tables.ints(0), 2: tables.ints(len(tensors) - 1), 3: operators}
    return tables.build(root | {2: [graph], 4: buffers})


def measure(commands: list[list[str | Path]], runs: int) -> list[Cost]:
    """Medians. The commands take turns, so that other load falls on all alike."""
    rounds = [
        [json.loads(subprocess.check_output([sys.executable, "-c", MEASURE, *c])) for c in commands]
        for _ in range(runs)
    ]
    return [
        Cost(*map(statistics.median, zip(*own, strict=True))) for own in zip(*rounds, strict=True)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as folder:
        paths = []
        for size, width in (0.3, 90), (10, 512), (30, 512), (100, 512):
            paths.append(Path(folder, f"{size}.tflite"))
            paths[-1].write_bytes(model_of(int(size * MB), width))
        sizes = [path.stat().st_size for path in paths]
        packs = [[BLOBTOOL, "pack", path, "-o", Path(folder, "out.blob")] for path in paths]
        numpy, small = measure([[sys.executable, "-c", "import numpy"], packs[0]], runs)
        costs = [small, *measure(packs[1:], 3)]
    print(f"import numpy: {numpy.wall:.3f} s, {numpy.cpu:.3f} s of CPU")
    print(f"{'MB':>6} {'s':>6} {'CPU s':>6} {'peak MB':>8} {'allowed':>8}")
    allowed = [3 * size + 100 * MB for size in sizes]
    for size, cost, limit in zip(sizes, costs, allowed, strict=True):
        times = f"{cost.wall:6.3f} {cost.cpu:6.3f}"
        print(f"{size / MB:6.1f} {times} {cost.memory / MB:8.0f} {limit / MB:8.0f}")
    start_up = small.wall / numpy.wall
    growth = costs[3].cpu / costs[1].cpu
    print(f"300 KB: {start_up:.1f} times numpy's import ({small.cpu / numpy.cpu:.1f} in CPU time)")
    print(f"{sizes[3] / sizes[1]:.0f} times the size: {growth:.1f} times the CPU time")
    fits = all(cost.memory < limit for cost, limit in zip(costs, allowed, strict=True))
    return 0 if start_up < 4 and growth <= sizes[3] / sizes[1] and fits else 1


if __name__ == "__main__":
    sys.exit(main())
