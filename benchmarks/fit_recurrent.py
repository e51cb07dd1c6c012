"""`fit` on models with operators that its numpy network lacks: an LSTM and a streaming wake word.

    python -m benchmarks.fit_recurrent

Each is fitted by its weights alone, and with half of the samples, and judged on the other half.
The wake word's clips are synthetic speech, which needs the program espeak-ng and the package
pymicro-features. Exits with 1 unless the samples lower the error of both.
"""

import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np

from blobtool.errors import BlobtoolError
from blobtool.evaluation.samples import Samples
from blobtool.fit import fit
from blobtool.runtimes import Runner
from tests.explain.test_comparison import pair
from tests.fit.measures import large_digits

PHRASES = ["okay nabu"] * 4 + ["okay now", "okay then", "a taboo", "okay maybe", "hello there"]
VOICES = [
    f"{accent}+{voice}" for accent in ("en-us", "en-gb") for voice in ("m1", "m3", "m7", "f2", "f4")
]
RATE, ESPEAK_RATE, FRAMES = 16_000, 22_050, 180


def spoken(random: np.random.Generator) -> np.ndarray:
    """One phrase over noise, as the spectrogram that microWakeWord's models take."""
    from pymicro_features import MicroFrontend

    settings = ["-v", random.choice(VOICES), "-s", str(random.integers(130, 190))]
    command = ["espeak-ng", "--stdout", *settings, random.choice(PHRASES)]
    speech = np.frombuffer(subprocess.check_output(command)[44:], "<i2")
    times = np.arange(2 * RATE) * ESPEAK_RATE / RATE - ESPEAK_RATE / 2
    sound = np.interp(times, np.arange(len(speech)), speech, 0, 0) * random.uniform(0.2, 0.8)
    sound += random.normal(0, random.uniform(10, 150), len(sound))
    frontend, pieces = MicroFrontend(), sound.astype("<i2").reshape(-1, RATE // 100)
    frames = [frontend.process_samples(piece.tobytes()).features for piece in pieces]
    return np.array(frames[-FRAMES:], np.float32)


def samples_help(runner: Runner, name: str, budget: str, x: np.ndarray) -> bool:
    (old, new), unseen, errors = pair(name), x[1::2], []
    answers, scores = (
        runner.predict(new, unseen),
        Samples.of(unseen, new.data).run(runner, new.data),
    )
    for guide, data in ("the weights", None), (f"{len(x) // 2} samples", x[::2]):
        try:
            fitted = fit(old, new, budget, data=data)
        except BlobtoolError as refusal:
            sys.exit(f"{name} was refused: {refusal}")
        found = Samples.of(unseen, new.data).run(runner, fitted.blob.data)
        errors.append(np.linalg.norm(found[0] - scores[0]) / np.linalg.norm(scores[0]))
        agreement = np.mean(runner.predict(fitted.blob, unseen) == answers)
        print(
            f"| `{name}` | {fitted.lossless_size / fitted.model_size:.1%} | {budget} | {guide} "
            f"| {agreement:.1%} of {len(unseen)} | {errors[-1]:.1%} |",
            flush=True,
        )
    return bool(errors[1] < errors[0])


def main() -> None:
    if not shutil.which("espeak-ng") or not find_spec("pymicro_features"):
        sys.exit("Install the program espeak-ng, and pymicro-features with pip.")
    random = np.random.default_rng(0)
    clips = np.array([spoken(random) for _ in range(240)])
    print("| Pair | Lossless | Budget | Steered by | Agreement | Output error |")
    print("|---|---|---|---|---|---|")
    with Runner("litert") as runner:
        results = [
            samples_help(runner, "field-mnist-lstm-f32", "15%", large_digits()),
            samples_help(runner, "field-okay-nabu-v2", "27%", clips),
        ]
    sys.exit(0 if all(results) else "The samples did not help.")


if __name__ == "__main__":
    main()
