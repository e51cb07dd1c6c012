"""Packs every model in a folder, and runs the original and the blob in each installed runtime.

    python -m benchmarks.corpus_outputs [FOLDER]

Wherever a runtime runs the original, it must give the same bytes from the blob.
"""

import argparse
import statistics
import sys
from collections import Counter
from pathlib import Path

from blobtool.blob import pack, unpack
from blobtool.errors import BlobtoolError
from blobtool.runtimes import Runner, installed, random_samples

CORPUS = Path(__file__).resolve().parents[2] / "shared" / "corpus"


def outputs(runner: Runner, data: bytes) -> list[bytes] | None:
    try:
        return [array.tobytes() for array in runner.run(data, random_samples(data))]
    except BlobtoolError:
        return None


def compare(runner: Runner, model: bytes, blob: bytes) -> str:
    before = outputs(runner, model)
    if before is None:
        return "cannot run the original"
    if outputs(runner, blob) == before:
        return "same"
    # Some kernels read memory that nothing has written.
    repeats = all(outputs(runner, model) == before for _ in range(3))
    return "DIFFERENT" if repeats else "does not repeat its own output"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=CORPUS)
    paths = [p for p in parser.parse_args().folder.rglob("*") if p.suffix in (".tflite", ".circle")]
    models = {path.read_bytes(): path for path in sorted(paths)}
    blobs = {model: pack(model) for model in models}
    exact = sum(unpack(blob) == model for model, blob in blobs.items())
    extra = {blob: len(blob.data) - len(model) for model, blob in blobs.items()}
    share = max(size / (256 + 64 * len(blob.tensors)) for blob, size in extra.items())
    print(f"{len(paths)} files, {len(models)} distinct models, {exact} unpack exactly")
    print(f"overhead: median {statistics.median(extra.values())}, most {max(extra.values())} bytes")
    print(f"at most {share:.0%} of 256 bytes plus 64 per tensor")
    failed = exact < len(models) or share > 1
    for runtime in installed():
        with Runner(runtime, timeout=60) as runner:
            verdicts = {path: compare(runner, m, blobs[m].data) for m, path in models.items()}
        print(f"{runtime}: {dict(Counter(verdicts.values()))}", flush=True)
        for path in (path for path, verdict in verdicts.items() if verdict == "DIFFERENT"):
            print(f"  {path}")
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
