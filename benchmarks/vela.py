"""What compiling for Arm's Ethos-U does to patch sizes.

    python -m benchmarks.vela [--vela PROGRAM] [PAIR...]

Needs `vela` from PyPI's ethos-u-vela. It pins its own dependencies, so give it its own
environment: `uv tool install ethos-u-vela`, or `pipx install ethos-u-vela`.
"""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks.fit import CORPUS
from blobtool.blob import Blob, load_blob
from blobtool.explain import compare

PAIRS = [
    f"{model}-int8-{kind}" for model in ("kws", "resnet") for kind in ("head", "last3", "full")
]


def compiled(vela: str, model: Path, accelerator: str) -> Blob:
    with tempfile.TemporaryDirectory() as folder:
        options = ["--accelerator-config", accelerator, "--output-dir", folder]
        subprocess.run([vela, str(model), *options], check=True, capture_output=True)
        return load_blob(next(Path(folder).glob("*.tflite")))


def cells(old: Blob, new: Blob) -> str:
    size = len(compare(old, new).patch)
    return f"{size:,} B | {size / len(new.data):.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="*", default=PAIRS)
    parser.add_argument("--vela", default="vela")
    parser.add_argument("--accelerator", default="ethos-u55-128")
    parser.add_argument("--corpus", type=Path, default=CORPUS)
    arguments = parser.parse_args()
    if not (vela := shutil.which(arguments.vela)):
        parser.error(f"{arguments.vela} was not found. Install ethos-u-vela, or give --vela.")
    print("| Pair | Patch | Of the blob | Patch after Vela | Of that blob |")
    print("|---|---|---|---|---|")
    for name in arguments.pairs:
        paths = [arguments.corpus / "pairs" / name / f"{side}.tflite" for side in ("old", "new")]
        plain = cells(*map(load_blob, paths))
        after = cells(*(compiled(vela, path, arguments.accelerator) for path in paths))
        print(f"| `{name}` | {plain} | {after} |", flush=True)


if __name__ == "__main__":
    main()
