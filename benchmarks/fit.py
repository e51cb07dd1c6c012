"""How well `fit` does: agreement with the trained model at a budget, in LiteRT.

    python -m benchmarks.fit                        the targets, and a chain of fine-tunes
    python -m benchmarks.fit --chart docs/fit.svg   agreement against size, beside MPEG's NNC

Exits with 1 if a target is missed. For the targets, a fit with samples is given every other one,
and is judged on the rest. For the chain and the chart it is given all, and holds half of them out.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

from blobtool.blob import Blob, load_blob
from blobtool.datasets import Data
from blobtool.fit import Budget, Dataset, Fitted, fit, load_dataset
from blobtool.runtimes import Runner
from tests.fit.measures import (
    CHAIN_SHARE,
    TARGETS_RETRAINED,
    TARGETS_WITH_SAMPLES,
    TARGETS_WITHOUT_DATA,
    distance,
    levels_off,
)

CORPUS = Path(__file__).resolve().parents[2] / "shared" / "corpus"
CHAIN_TARGET = 0.98
NNC = {
    "resnet-f32-full": [(2.0, 83.3), (3.4, 89.7), (5.3, 96.0), (7.6, 97.0)],
    "kws-f32-full": [(1.6, 97.2), (3.0, 98.5), (4.9, 99.5)],
}
"""Size and agreement in percent, as ../shared/bench/nnc.py gives them with nncodec 2.1.3."""
CHART_SHARES = {True: (0.0015, 0.003, 0.01, 0.04), False: (0.003, 0.01, 0.04)}
"""With samples, and without."""


class Bench:
    def __init__(self, corpus: Path, runner: Runner) -> None:
        self._corpus, self._runner = corpus, runner

    def data(self, name: str) -> Dataset:
        return load_dataset(self._corpus / "eval" / f"{name.split('-')[0]}.npz")

    def version(self, name: str, side: str) -> Blob:
        return load_blob(self._corpus / "pairs" / name / f"{side}.tflite")

    def agreement(self, data: Data, one: Blob, other: Blob) -> float:
        answers = [self._runner.predict(blob, data) for blob in (one, other)]
        return float(np.mean(answers[0] == answers[1]))

    def point(self, name: str, share: float, has_samples: bool) -> tuple[Fitted, float, int]:
        """With its agreement, and the number of unseen samples behind that."""
        old, new, data = self.version(name, "old"), self.version(name, "new"), self.data(name)
        fitted = fit(old, new, Budget(share=share), data=data if has_samples else None)
        if fitted.quality:
            return fitted, fitted.quality.held_out.fitted.agreement, fitted.quality.held_out.samples
        return fitted, self.agreement(data, new, fitted.blob), len(data)

    def targets(self) -> bool:
        print("| Pair | Steered by | Lossless | Budget | Patch | Agrees | Of | Target | CPU |")
        print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
        rows = [
            *((name, name, True, *target) for name, target in TARGETS_WITH_SAMPLES.items()),
            *((*names, True, *target) for names, target in TARGETS_RETRAINED.items()),
            *((name, name, False, *target) for name, target in TARGETS_WITHOUT_DATA.items()),
        ]
        is_met = True
        for before, name, has_samples, share, target in rows:
            start = time.process_time()
            old, new = self.version(before, "old"), self.version(name, "new")
            (x,) = self.data(name).inputs
            given, unseen = (x[::2], x[1::2]) if has_samples else (None, x)
            fitted = fit(old, new, Budget(share=share), data=given)
            agreement, count = self.agreement(unseen, new, fitted.blob), len(unseen)
            is_met &= agreement >= target
            print(
                f"| `{name}`{'' if before == name else f', from `{before}`'} | {fitted.guide} "
                f"| {fitted.lossless_size / fitted.model_size:.1%} | {100 * share:g}% "
                f"| {fitted.patch_size:,} B | {agreement:.1%} | {count} | {target:.1%} "
                f"| {time.process_time() - start:.1f} s |",
                flush=True,
            )
        return is_met

    def chain(self) -> bool:
        """Each version is fitted from the fitted one before it, which is what devices have."""
        print("\n| Version | Patch | Agrees | Held out | Distance from trained | Had v1 stayed |")
        print("|---|--:|--:|--:|--:|--:|")
        paths = sorted((self._corpus / "chains" / "kws-int8").glob("v*.tflite"))
        first = shipped = load_blob(paths[0])
        agreements, distances = [], []
        for path in paths[1:]:
            trained = load_blob(path)
            fitted = fit(shipped, trained, Budget(share=CHAIN_SHARE), data=self.data("kws"))
            assert fitted.quality
            shipped, quality = fitted.blob, fitted.quality
            overall, held_out = quality.overall.fitted.agreement, quality.held_out.fitted.agreement
            agreements += overall, held_out
            distances.append(distance(trained, shipped))
            print(
                f"| {path.stem} | {fitted.patch_size:,} B | {overall:.1%} | {held_out:.1%} "
                f"| {distances[-1]:.2%} | {distance(trained, first):.2%} |",
                flush=True,
            )
        twins = (self.version("kws-int8-recal", side) for side in ("old", "new"))
        agreement = self.agreement(self.data("kws"), *twins)
        print(f"\nTwo quantizations of one model agree on {agreement:.1%}.")
        return min(agreements) >= CHAIN_TARGET and bool(levels_off(distances))

    def chart(self, path: Path) -> None:
        import matplotlib
        from matplotlib.figure import Figure

        figure = Figure((8, 5.2), layout="constrained")
        axes = figure.subplots()
        for (name, peer), colour in zip(NNC.items(), ("#0b62a4", "#c75000"), strict=True):
            model, total = name.split("-")[0], len(self.data(name))
            for has_samples, shares in CHART_SHARES.items():
                results = [self.point(name, share, has_samples) for share in shares]
                points = [(100 * f.patch_size / f.model_size, 100 * a) for f, a, _ in results]
                count = results[0][2]
                how = f"steered by {total - count}" if has_samples else "without samples"
                label = f"{model}: fit {how}, judged on {count}"
                print(label, *(f"{size:.2f}% {share:.1f}%" for size, share in points), sep=" | ")
                style = "o-" if has_samples else "o:"
                fill = colour if has_samples else "white"
                axes.plot(*zip(*points, strict=True), style, color=colour, mfc=fill, label=label)
            label = f"{model}: MPEG NNC, judged on {total}"
            axes.plot(*zip(*peer, strict=True), "x--", color=colour, label=label)
        axes.set(xscale="log", xlabel="Patch, as a share of the model", ylabel="Top-1 agreement")
        axes.set_title("Float fine-tunes: agreement with the trained model on unseen samples")
        axes.set_xticks([0.1, 0.3, 1, 3, 10])
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_formatter("{x:g}%")
        axes.grid(alpha=0.3)
        figure.legend(loc="outside lower center", ncols=2, frameon=False)
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "fit"}):
            figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, default=CORPUS)
    parser.add_argument("--chart", type=Path)
    arguments = parser.parse_args()
    with Runner("litert") as runner:
        bench = Bench(arguments.corpus, runner)
        if arguments.chart:
            bench.chart(arguments.chart)
        elif not all([bench.targets(), bench.chain()]):
            sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
