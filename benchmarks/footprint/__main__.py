import argparse
import shutil
import sys
from dataclasses import replace
from typing import NamedTuple

from benchmarks import footprint
from tests.firmware.footprint.measure import Footprint, measure

KIB = 1024
_HEADING = """\
| Cortex-M4 at -Os, without crypto; bytes | Code | With libc | RAM | Stack |
|---|---|---|---|---|"""


class Build(NamedTuple):
    name: str
    folders: list[str]
    defines: list[str]
    budget: dict[str, int]
    uncalled: tuple[str, ...] = ()


_RECEIVER = ["patch", "release", "receiver"]
_TWO_SLOTS = [
    "BLOB_WITH_ONE_SLOT=0",
    "BLOB_WITH_LOCAL=0",
    "BLOB_WITH_READ=0",
    "BLOB_WITH_DECRYPTION=0",
]
BUILDS = [
    Build("decoder alone", ["patch"], ["DECODER_ONLY"], {"code": 8 * KIB, "ram": 3 * KIB}),
    Build(
        "least: without link, resume and kept sectors",
        _RECEIVER,
        [*_TWO_SLOTS, "BLOB_WITH_RESUME=0", "BLOB_WITH_KEEP=0"],
        {},
        ("blob_copy_model", "blob_write_report"),
    ),
    Build(
        "two slots, with decoder and link",
        [*_RECEIVER, "link"],
        [*_TWO_SLOTS, "WITH_LINK"],
        {"code": 16 * KIB, "ram": 5 * KIB, "stack": KIB},
        ("blob_copy_model",),  # for flash that is not mapped
    ),
    Build(
        "two slots, and encrypted updates",
        [*_RECEIVER, "link", "decryption"],
        [*_TWO_SLOTS[:-1], "WITH_LINK", "WITH_DECRYPTION"],
        {"code": 17 * KIB, "ram": 6 * KIB + 256, "stack": KIB},
        ("blob_copy_model",),
    ),
    Build(
        "two slots, and codec 2 for Ethos-U",
        [*_RECEIVER, "link"],
        [*_TWO_SLOTS, "WITH_LINK", "BLOB_WITH_ETHOS_U=1"],
        {"code": 21 * KIB, "ram": 5 * KIB, "stack": KIB},
        ("blob_copy_model",),
    ),
    Build("most: also one slot, local area and read-back", [*_RECEIVER, "link"], ["WITH_LINK"], {}),
]
FLEET = Build("the fleet client adds, with four metrics", [], [], {"code": 3 * KIB, "ram": 512})


def excesses(build: Build, found: Footprint) -> list[str]:
    return [f"{build.name}: {words}" for words in found.excesses(build.budget)]


def row(build: Build, found: Footprint) -> str:
    cells = [
        f"{getattr(found, name):,}"
        + (f" of {build.budget[name]:,}" if name in build.budget else "")
        for name in ("code", "ram", "stack")
    ]
    cells.insert(1, f"{found.code + found.common:,}")
    return f"| {' | '.join([build.name, *cells])} |"


def _fleet_client() -> list[str]:
    """What the client adds to a receiver. Its averages use the firmware's own floating point."""
    found = measure([*_RECEIVER, "fleet"], ["FLEET_ONLY"], ("blob_fleet_measure",))
    own = replace(found, code=found.by_folder["fleet"], common=0)
    print(row(FLEET, own))
    return excesses(FLEET, own)


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.footprint", description=footprint.__doc__
    )
    parser.add_argument("--detail", action="store_true", help="show where code and stack go")
    detail = parser.parse_args().detail
    if not shutil.which("arm-none-eabi-gcc"):
        sys.exit("error: arm-none-eabi-gcc is missing. Install it with newlib.")
    print(_HEADING)
    problems = []
    for build in BUILDS:
        found = measure(build.folders, build.defines, build.uncalled)
        print(row(build, found))
        if detail:
            print("    code:", ", ".join(f"{name} {n:,}" for name, n in found.by_folder.items()))
            print("    largest:", ", ".join(f"{name} {n:,}" for name, n in found.symbols[:25]))
            print("    stack:", " > ".join(f"{name} {n}" for name, n in found.chain))
        problems += excesses(build, found)
    problems += _fleet_client()
    print("\nWith libc adds newlib-nano's memcpy, memset and memcmp, which budgets leave out.")
    for problem in problems:
        print(f"error: {problem}", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
