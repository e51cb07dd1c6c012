"""Estimated against real patch sizes: python -m benchmarks.training_estimates [PAIRS]"""

import argparse
from pathlib import Path

from blobtool.delta import diff
from blobtool.training.estimate import Estimator
from blobtool.training.layers import layers
from tests.delta.pairs import DEFAULT_PAIRS, find_pairs


def main(folder: Path) -> None:
    print(f"{'Pair':20} {'Layers':>6} {'Estimate':>9} {'Patch':>9} {'Ratio':>6}")
    for pair in find_pairs(folder):
        if not pair.group.endswith("fine-tune"):
            continue
        old, new = pair.blobs()
        if not old.model or old.graph_hash != new.graph_hash:
            continue
        theirs = {tensor.place: tensor.data.of(new.data) for tensor in new.table}
        # The first constant only: a recalibration changes the biases of frozen layers too.
        trained = [
            index
            for index, (weights, *_) in layers(old.model).items()
            if weights.data.of(old.data) != theirs[weights.place]
        ]
        estimate = Estimator(old.model).estimate(pair.name, trained).patch_bytes
        real = len(diff(old, new))
        print(f"{pair.name:20} {len(trained):6} {estimate:9,} {real:9,} {estimate / real:6.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path, nargs="?", default=DEFAULT_PAIRS)
    main(parser.parse_args().pairs)
