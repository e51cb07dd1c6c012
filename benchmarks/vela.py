"""Both codecs on pairs of the corpus, compiled with many of Vela's settings.

    python -m benchmarks.vela [--vela PROGRAM]

Needs `vela` from PyPI's ethos-u-vela. It pins its own dependencies, so give it its own
environment: `uv tool install ethos-u-vela`, or `pipx install ethos-u-vela`.
"""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path

from blobtool.blob import Blob, load_blob
from blobtool.delta import Profile, diff
from tests.delta.pairs import DEFAULT_PAIRS

_SYSTEM = "--config Arm/vela.ini --system-config"
# The pair, the NPU, and further options.
SETTINGS = [
    ("kws-int8-full", "u55-32", ""),
    ("kws-int8-full", "u65-512", ""),
    ("kws-int8-full", "u85-512", ""),
    ("resnet-int8-full", "u85-2048", ""),
    ("kws-int8-full", "u85-256", "--cop-format COP2"),
    ("kws-int8-full", "u55-128", "--cop-format COP2 --separate-io-regions"),
    ("resnet-int8-full", "u55-256", f"{_SYSTEM} Ethos_U55_Deep_Embedded --memory-mode Shared_Sram"),
    ("vww-int8-full", "u65-512", f"{_SYSTEM} Ethos_U65_High_End --memory-mode Dedicated_Sram"),
    ("resnet-int8-full", "u85-256", f"{_SYSTEM} Ethos_U85_SYS_Flash_High --memory-mode Sram_Only"),
    ("vww-int8-full", "u55-128", "--optimise Size"),
    ("kws-int8-full", "u55-128", "--ignore-ops DEPTHWISE_CONV_2D"),
    ("resnet-int8-full", "u85-256", "--ignore-ops ADD"),
    ("vww-int8-full", "u65-512", "--debug-force-legacy-core"),
    ("kws-int16x8-full", "u85-256", ""),
    ("kws-int8-recal", "u55-128", ""),
    ("kws-int8-grow", "u55-128", ""),
    ("field-kws-int8", "u55-128", ""),
]


def compiled(vela: str, model: Path, npu: str, options: str) -> Blob:
    with tempfile.TemporaryDirectory() as folder:
        words = ["--accelerator-config", f"ethos-{npu}", "--output-dir", folder, *options.split()]
        subprocess.run([vela, str(model), *words], check=True, capture_output=True)
        return load_blob(next(Path(folder).glob("*.tflite")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vela", default="vela")
    arguments = parser.parse_args()
    if not (vela := shutil.which(arguments.vela)):
        parser.error(f"{arguments.vela} was not found. Install ethos-u-vela, or give --vela.")
    print("| Pair | NPU | Options | Codec 1 | Codec 2 | Gain |\n|---|---|---|--:|--:|--:|")
    for name, npu, options in SETTINGS:
        paths = [DEFAULT_PAIRS / name / f"{side}.tflite" for side in ("old", "new")]
        old, new = (compiled(vela, path, npu, options) for path in paths)
        first, second = (len(diff(old, new, Profile(codec))) for codec in (1, 2))
        shown = options[options.find("--memory-mode") :] if _SYSTEM in options else options
        print(f"| {name} | {npu} | {shown} | {first:,} | {second:,} | {first / second:.1f}× |")


if __name__ == "__main__":
    main()
