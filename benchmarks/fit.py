"""How well `fit` does: agreement with the trained model at a budget, fitted without any data.

    python -m benchmarks.fit            the four targets, and a chain of fine-tunes
    python -m benchmarks.fit --sweep    smaller budgets too, with and without data

Exits with 1 if a target is missed. Agreement is measured in LiteRT.
"""

import argparse
import sys
import time
from itertools import pairwise
from pathlib import Path

import numpy as np

from blobtool.blob import Blob, load_blob
from blobtool.explain import compare
from blobtool.explain.distance import total
from blobtool.fit import Budget, Dataset, fit, load_dataset
from blobtool.runtimes import Runner

CORPUS = Path(__file__).resolve().parents[2] / "shared" / "corpus"
TARGETS = {
    "kws-f32-full": (0.04, 0.99),
    "resnet-f32-full": (0.04, 0.96),
    "kws-int8-full": (0.07, 0.98),
    "resnet-int8-full": (0.10, 0.93),
}
CHAIN_SHARE = 0.07


class Bench:
    def __init__(self, corpus: Path, runner: Runner) -> None:
        self._corpus, self._runner = corpus, runner

    def data(self, name: str) -> Dataset:
        return load_dataset(self._corpus / "eval" / f"{name.split('-')[0]}.npz")

    def pair(self, name: str) -> tuple[Blob, Blob]:
        folder = self._corpus / "pairs" / name
        return load_blob(folder / "old.tflite"), load_blob(folder / "new.tflite")

    def answers(self, name: str, *blobs: Blob) -> list[np.ndarray]:
        return [self._runner.predict(blob.data, self.data(name).inputs) for blob in blobs]

    def targets(self) -> bool:
        print("| Pair | Lossless | Budget | Patch | Old agrees | Fitted agrees | Target | CPU |")
        print("|---|---|---|---|---|---|---|---|")
        is_met = True
        for name, (share, target) in TARGETS.items():
            (old, new), start = self.pair(name), time.process_time()
            fitted = fit(old, new, Budget(share=share))
            seconds = time.process_time() - start
            before, wanted, found = self.answers(name, old, new, fitted.blob)
            is_met &= bool((found == wanted).mean() >= target)
            print(
                f"| `{name}` | {fitted.lossless_size / fitted.model_size:.1%} | {share:.0%} "
                f"| {fitted.patch_size:,} B | {(before == wanted).mean():.1%} "
                f"| {(found == wanted).mean():.1%} | {target:.0%} | {seconds:.1f} s |",
                flush=True,
            )
        return is_met

    def chain(self) -> bool:
        """Each version is fitted from the fitted one before it, which is what devices have."""
        print("\n| Version | Patch | Agrees | Distance from trained | Had v1 stayed |")
        print("|---|---|---|---|---|")
        paths = sorted((self._corpus / "chains" / "kws-int8").glob("v*.tflite"))
        first = shipped = load_blob(paths[0])
        agreements, distances = [], []
        for _, path in pairwise(paths):
            trained = load_blob(path)
            fitted = fit(shipped, trained, Budget(share=CHAIN_SHARE))
            shipped = fitted.blob
            wanted, found = self.answers("kws", trained, shipped)
            agreements.append((found == wanted).mean())
            distances.append(distance(trained, shipped))
            print(
                f"| {path.stem} | {fitted.patch_size:,} B | {agreements[-1]:.1%} "
                f"| {distances[-1]:.2%} | {distance(trained, first):.2%} |",
                flush=True,
            )
        return bool(min(agreements) >= TARGETS["kws-int8-full"][1]) and levels_off(distances)

    def sweep(self) -> None:
        print("\n| Pair | Budget | Agrees, no data | Agrees, steered by the other half |")
        print("|---|---|---|---|")
        for name, (share, _) in TARGETS.items():
            (old, new), data = self.pair(name), self.data(name)
            held_out = slice(None)
            for part in share / 2, share / 4:
                blobs = [fit(old, new, Budget(share=part), data=d).blob for d in (None, data)]
                wanted, *found = self.answers(name, new, *blobs)
                cells = " | ".join(f"{(each == wanted)[held_out].mean():.1%}" for each in found)
                print(f"| `{name}` | {100 * part:g}% | {cells} |", flush=True)


def levels_off(distances: list[float]) -> bool:
    """Errors that piled up, even independent ones, would grow with the root of their number."""
    return distances[-1] < len(distances) ** 0.5 * distances[0]


def distance(one: Blob, other: Blob) -> float:
    """Of the weights, relative to their length."""
    return total(layer.main.distance for layer in compare(one, other).layers).relative or 0.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, default=CORPUS)
    parser.add_argument("--sweep", action="store_true")
    arguments = parser.parse_args()
    with Runner("litert") as runner:
        bench = Bench(arguments.corpus, runner)
        results = bench.targets(), bench.chain()
        if arguments.sweep:
            bench.sweep()
    sys.exit(0 if all(results) else "A target was missed.")


if __name__ == "__main__":
    main()
