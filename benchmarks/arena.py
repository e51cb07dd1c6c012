"""The arena that a release asks for, between what TFLite Micro plans and what a Cortex-M4 needs.

    python -m benchmarks.arena

The lower end is measured now: the installed TFLite Micro allocates each .tflite of the corpus, and
reports the head of its arena, which is what its planner takes. The upper end is read from
arena_cortex_m4.tsv, whose first lines say how it was measured. Exits 1 if a figure is outside.
"""

import csv
import sys
from contextlib import closing
from pathlib import Path

from blobtool.blob import Blob, as_blob
from blobtool.errors import BlobtoolError
from blobtool.model.arena import arena_estimate
from blobtool.release import needs_of
from blobtool.runtimes.arena import ArenaMeter
from blobtool.text import columns
from tests.support import CORPUS


def distinct_models() -> dict[str, Blob]:
    """One model for each graph and number of scales: nothing else has a say in the arena."""
    found: dict[object, tuple[str, Blob]] = {}
    for path in sorted(CORPUS.rglob("*.tflite")):
        blob = as_blob(path.read_bytes())
        scales = tuple(tensor.quantization.scale.size for tensor in blob.quantized)
        found.setdefault((blob.graph_hash, scales), (path.relative_to(CORPUS).as_posix(), blob))
    return dict(found.values())


def cortex_m4() -> dict[str, int]:
    lines = Path(__file__).with_name("arena_cortex_m4.tsv").read_text().splitlines()
    rows = csv.reader((line for line in lines if not line.startswith("#")), delimiter="\t")
    return {name: int(used) for name, used in rows}


def main() -> None:
    device, rows, refused = cortex_m4(), [], 0
    with closing(ArenaMeter()) as meter:
        for name, blob in distinct_models().items():
            try:
                host = meter.measure(blob.data, 64 << 20)
            except BlobtoolError:
                refused += 1
                continue
            signed, estimate = needs_of(blob).arena, arena_estimate(blob.model)
            rows.append((name, host.activations, signed, device[name], estimate, host.total))
    headings = ("Model", "Planner", "Signed", "Cortex-M4", "Estimate", "This computer")
    print("\n".join(columns([headings, *rows])))
    outside = [name for name, planner, signed, m4, *_ in rows if not planner <= signed <= m4]
    ratios = sorted(estimate / m4 for _, _, _, m4, estimate, _ in rows)
    print(f"{len(rows)} graphs; the runtime here cannot allocate {refused} more, such as Vela's")
    print(f"signed figure outside its bounds: {', '.join(outside) or 'none'}")
    print(
        f"estimate over Cortex-M4: {ratios[0]:.2f} to {ratios[-1]:.2f}, "
        f"median {ratios[len(ratios) // 2]:.2f}"
    )
    sys.exit(bool(outside))


if __name__ == "__main__":
    main()
