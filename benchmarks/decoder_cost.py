"""Instructions that the patch decoder takes on an emulated Cortex-M4, built with -Os.

usage: python -m benchmarks.decoder_cost [PAIRS_FOLDER] [--codec 2]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from blobtool.delta import Profile, diff
from tests.delta.cortex_m import AREA, build, emulate
from tests.delta.pairs import DEFAULT_PAIRS, find_pairs

PER_CHANGED_BYTE, PER_COPIED_BYTE = 500, 15
"""The budgets of codec 1."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="?", type=Path)
    parser.add_argument("--codec", type=int, choices=(1, 2), default=1)
    options = parser.parse_args()
    usual = DEFAULT_PAIRS if options.codec == 1 else DEFAULT_PAIRS.with_name("ethos-u")
    pairs, profile = find_pairs(options.pairs or usual), Profile(options.codec)
    instructions = changed = copy_instructions = copied = 0.0
    with tempfile.TemporaryDirectory() as folder:
        program = build(Path(folder), options.codec)
        print(f"{'pair':26}{'instructions':>14}{'changed bytes':>15}{'per changed byte':>18}")
        for pair in pairs:
            old, new = pair.blobs()
            if max(len(old.data), len(new.data)) > AREA:
                continue
            run, copy = (
                emulate(program, old.data, diff(old, blob, profile)) for blob in (new, old)
            )
            if run.result != new.data:
                raise RuntimeError(f"{pair.name}: the emulated decoder made other bytes")
            spent = run.instructions - run.copied * copy.instructions / len(old.data)
            count = max(len(new.data) - run.copied, 1)
            print(f"{pair.name:26}{run.instructions:14,}{count:15,}{spent / count:18.0f}")
            instructions, changed = instructions + spent, changed + count
            copy_instructions, copied = (
                copy_instructions + copy.instructions,
                copied + len(old.data),
            )
    print(f"per changed byte: {instructions / changed:.0f}")
    print(f"per copied byte: {copy_instructions / copied:.1f}")
    is_over = (
        instructions > PER_CHANGED_BYTE * changed or copy_instructions > PER_COPIED_BYTE * copied
    )
    if is_over and options.codec == 1:
        sys.exit(f"error: the budgets are {PER_CHANGED_BYTE} and {PER_COPIED_BYTE}")


if __name__ == "__main__":
    main()
