"""Trains the example models: python examples/train_digits.py [FOLDER]

Version 1 learns upright handwritten digits. Then, as happens in the field, the inputs change:
the digits arrive slanted. Version 2 is version 1 with only its last layer fine-tuned on both kinds.
"""

import argparse
from pathlib import Path

import numpy as np
from model_builder import Layer, activations, dense_model, dense_model_int8
from scipy.ndimage import affine_transform
from scipy.special import softmax
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

SLANT = 0.4
"""How far a row moves sideways, in pixels, for each row that it is from the middle."""


def slanted(x: np.ndarray) -> np.ndarray:
    """Lean 8×8 images to the right, keeping the data set's 17 grey levels."""
    shear = [[1, 0, 0], [0, 1, 0], [0, SLANT, 1]]
    images = affine_transform(x.reshape(-1, 8, 8), shear, (0, 0, -3.5 * SLANT), order=1)
    return np.round(images.reshape(-1, 64) * 16) / 16


def both_kinds(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each digit upright, then the same digit slanted."""
    return np.stack([x, slanted(x)], axis=1).reshape(-1, 64), y.repeat(2)


def train(x: np.ndarray, y: np.ndarray) -> list[Layer]:
    network = MLPClassifier((64, 32), alpha=0.01, max_iter=500, random_state=0).fit(x, y)
    return [(w.T, b) for w, b in zip(network.coefs_, network.intercepts_, strict=True)]


def fine_tune_last(layers: list[Layer], x: np.ndarray, y: np.ndarray) -> list[Layer]:
    """Gradient descent on the cross-entropy, from the last layer's present weights."""
    features = activations(layers, x)[-2]
    weights, bias = layers[-1]
    for _ in range(2000):
        error = (softmax(features @ weights.T + bias, axis=1) - np.eye(10, dtype=x.dtype)[y]) / len(
            x
        )
        weights, bias = weights - 0.2 * error.T @ features, bias - 0.2 * error.sum(axis=0)
    return [*layers[:-1], (weights, bias)]


def write(folder: Path, version: str, layers: list[Layer], calibration: np.ndarray) -> None:
    for format in "tflite", "circle":
        (folder / f"digits-{version}.{format}").write_bytes(dense_model(layers, format))
    (folder / f"digits-int8-{version}.tflite").write_bytes(dense_model_int8(layers, calibration))


def main(folder: Path) -> None:
    pixels, labels = load_digits(return_X_y=True)
    x, x_test, y, y_test = train_test_split(
        (pixels / 16).astype(np.float32), labels, test_size=200, stratify=labels, random_state=0
    )
    x_both, y_both = both_kinds(x, y)
    x_test, y_test = both_kinds(x_test, y_test)
    first = train(x, y)
    folder.mkdir(parents=True, exist_ok=True)
    for version, layers in ("v1", first), ("v2", fine_tune_last(first, x_both, y_both)):
        write(folder, version, layers, x_both)
        right = activations(layers, x_test)[-1].argmax(axis=1) == y_test
        print(f"{version}: {right[0::2].mean():.1%} upright, {right[1::2].mean():.1%} slanted")
    np.savez_compressed(folder / "digits-test.npz", x=x_test, y=y_test.astype(np.int32))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path(__file__).parent)
    main(parser.parse_args().folder)
