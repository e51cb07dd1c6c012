"""`blobtool diff` against bsdiff on large, real weights: CPU time, memory and patch size.

usage: python -m benchmarks.large_diff [--int8] [--megabytes N] [--alone]

The weights are the first layers of DistilBERT and of its SST-2 fine-tune, from Hugging Face.
"""

import argparse
import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

MODELS = {
    "old": "distilbert/distilbert-base-uncased",
    "new": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
}


class Run(NamedTuple):
    seconds: float
    peak: int
    size: int


def write_model(repository: str, path: Path, is_int8: bool, least: int) -> None:
    import numpy as np
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    from examples.model_builder import Graph, serialize

    graph, size = Graph(), 0
    with safe_open(hf_hub_download(repository, "model.safetensors"), "np") as weights:
        for name in sorted(name for name in weights.keys() if ".layer." in name):  # noqa: SIM118
            values, grid = weights.get_tensor(name), None
            if is_int8 and values.ndim == 2:
                scales = np.abs(values).max(axis=1) / 127
                values = np.rint(values / scales[:, None]).astype(np.int8)
                grid = scales, np.zeros(len(scales))
            graph.constant(name, values, grid)
            if (size := size + values.nbytes) >= least:
                break
    path.write_bytes(serialize(graph, [0], "circle"))


def measure(*command: object) -> Run:
    """The command's last word is the patch that it writes."""
    process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Run(usage.ru_utime + usage.ru_stime, peak, Path(str(command[-1])).stat().st_size)


def main() -> None:
    from concurrent.futures import ProcessPoolExecutor

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--int8", action="store_true", help="quantize the weights per channel")
    parser.add_argument("--megabytes", type=int, default=30, help="up to 170")
    parser.add_argument(
        "--alone", action="store_true", help="leave out bsdiff, which takes minutes"
    )
    options = parser.parse_args()
    write = functools.partial(write_model, is_int8=options.int8, least=options.megabytes * 10**6)
    programs = Path(sys.executable).parent
    with tempfile.TemporaryDirectory() as folder:
        old, new, patch = (Path(folder, name) for name in ("old.circle", "new.circle", "patch"))
        # A child's peak memory starts at its parent's, so the weights stay out of this process.
        with ProcessPoolExecutor(1) as pool:
            list(pool.map(write, MODELS.values(), (old, new)))
        size = new.stat().st_size
        runs = {"blobtool": measure(programs / "blobtool", "diff", old, new, "-o", patch)}
        if not options.alone:
            runs["bsdiff"] = measure(programs / "bsdiff4", old, new, patch)
    print(f"model: {size:,} bytes")
    for name, run in runs.items():
        memory = f"{run.peak / 1e6:.0f} MB ({run.peak / size:.1f}× the file)"
        print(f"{name}: {run.seconds:.1f} s, {memory}, patch of {run.size:,} bytes")


if __name__ == "__main__":
    main()
