"""How often `blobtool check` disagrees with the real runtime.

    python -m benchmarks.check_accuracy [--target onert] [--kernels]

A false pass is a model that passes and that the runtime cannot run. A false alarm is one that is
refused and that the runtime runs with the right answer. `--kernels` tries one-operator models,
where the default is the corpus of real models. Nothing is measured by `check` itself here, so these
are the figures of its tables and rules alone.
"""

import argparse
import hashlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from blobtool.blob import as_blob
from blobtool.check import check, load_target
from blobtool.errors import BlobtoolError
from blobtool.runtimes import Runner, random_samples
from tests.check.kernel_cases import WRONG, cases

CORPUS = Path(__file__).resolve().parents[2] / "shared" / "corpus"


def passes(model: bytes, target: str) -> bool:
    return check(as_blob(model), load_target(target)).ok


def model_fault(model: bytes, runner: Runner) -> str | None:
    """Why the runtime does not run the model's blob, if it does not."""
    try:
        runner.run(as_blob(model).data, random_samples(model))
    except BlobtoolError as error:
        return str(error)
    return None


def _differs_from_litert(model: bytes, runner: Runner, litert: Runner) -> bool:
    samples = random_samples(model)
    try:
        right = litert.run(model, samples, dequantize=True)[0].astype(float)
    except BlobtoolError:
        return False
    answer = runner.run(as_blob(model).data, samples, dequantize=True)[0].astype(float)
    return not np.allclose(answer, right, 0, 0.05 * np.abs(right).max())


def _corpus(folder: Path, target: str, runner: Runner, litert: Runner) -> Iterator[tuple]:
    paths = sorted(p for p in folder.rglob("*") if p.suffix in (".tflite", ".circle"))
    paths = [p for p in paths if "ethos-u" not in p.parts]  # No host has the NPU.
    # The graphs that go with .wof files have no weights to run with.
    unique = {hashlib.sha256(p.read_bytes()).digest(): p for p in paths if ".graph." not in p.name}
    for path in unique.values():
        model = path.read_bytes()
        passed, fault = passes(model, target), model_fault(model, runner)
        if not passed and not fault and _differs_from_litert(model, runner, litert):
            fault = WRONG
        yield path.relative_to(folder), passed, fault


def _kernels(target: str, runner: Runner, litert: Runner) -> Iterator[tuple]:
    for case in cases():
        yield str(case), case.passes(target), case.fault(runner, litert)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--target", choices=["onert", "tflite-micro"], default="onert")
    parser.add_argument("--kernels", action="store_true")
    parser.add_argument("--corpus", type=Path, default=CORPUS)
    options = parser.parse_args()
    counts: Counter[tuple[bool, bool]] = Counter()
    wrong = 0
    with Runner(options.target, timeout=120) as runner, Runner("litert") as litert:
        tools = (options.target, runner, litert)
        rows = _kernels(*tools) if options.kernels else _corpus(options.corpus, *tools)
        for name, passed, fault in rows:
            counts[passed, fault is None] += 1
            wrong += fault == WRONG
            if passed != (fault is None):
                print(f"false pass: {name}: {fault}" if passed else f"false alarm: {name}")
    runs = counts[True, True] + counts[False, True]
    print(f"{options.target} runs {runs} of {counts.total()} models, and gets {wrong} more wrong")
    print(f"false passes: {counts[True, False]} of the {counts.total() - runs} that it cannot run")
    print(f"false alarms: {counts[False, True]} of the {runs} that it runs")


if __name__ == "__main__":
    main()
