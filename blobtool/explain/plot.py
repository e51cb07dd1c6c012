"""A comparison as a chart. It needs matplotlib, which is an extra."""

import importlib.util
import io
from pathlib import Path

from blobtool.errors import BlobtoolError
from blobtool.explain.comparison import Comparison
from blobtool.explain.layers import Layer

_FORMATS = ("png", "svg", "pdf")
_MOST_LAYERS = 40
_GREY, _BLUE, _RED = "#d5d9de", "#1f6fb2", "#c2410c"


def plot_format(path: Path) -> str:
    """Refuses a chart that cannot be drawn, before any work is done for it."""
    kind = path.suffix.lower().removeprefix(".")
    if kind not in _FORMATS:
        raise BlobtoolError(f"cannot draw {path}. End its name with .png, .svg or .pdf.")
    if importlib.util.find_spec("matplotlib") is None:
        raise BlobtoolError("--plot needs matplotlib. Install it: pip install 'blobtool[plot]'")
    return kind


def draw(comparison: Comparison, kind: str) -> bytes:
    """Per layer: on the left its bytes in the blob and the patch, on the right its change."""
    from matplotlib.figure import Figure

    names, sizes, costs, moves, colours = zip(*_bars(comparison), strict=True)
    rows = range(len(names))
    figure = Figure(figsize=(10, 1.6 + 0.28 * len(names)), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=(2, 1))
    left.barh(rows, sizes, color=_GREY, label="in the blob")
    bars = left.barh(rows, costs, height=0.5, color=colours, label="in the patch")
    left.bar_label(bars, [f"{cost:,}" for cost in costs], padding=3, fontsize=8)
    left.set_yticks(rows, names, fontsize=8, parse_math=False)
    left.set(xlabel="bytes", ylim=(len(names) - 0.4, -0.6))
    right.barh(rows, moves, height=0.5, color=colours)
    right.set(xlabel="weights moved by (%)", xlim=(0, max(*moves, 0.01) * 1.05))
    for axes in left, right:
        axes.spines[["top", "right"]].set_visible(False)
    size = len(comparison.patch)
    figure.suptitle(f"Patch of {size:,} bytes, {size / comparison.blob_size:.1%} of the new blob")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format=kind, dpi=130)
    return image.getvalue()


def _bars(comparison: Comparison) -> list[tuple[str, int, int, float, str]]:
    layers = comparison.layers
    ranks = sorted(range(len(layers)), key=lambda i: (-layers[i].cost, -layers[i].size))
    bars = [_bar(layers[index]) for index in sorted(ranks[:_MOST_LAYERS])]
    if others := [layers[index] for index in ranks[_MOST_LAYERS:]]:
        size, cost = sum(layer.size for layer in others), sum(layer.cost for layer in others)
        bars.append((f"{len(others)} other layers", size, cost, 0, _BLUE))
    rest = max(comparison.blob_size - sum(layer.size for layer in layers), 0)
    overhead = comparison.graph_bytes + comparison.header_bytes
    return [*bars, ("graph, keys and header" if layers else "bytes", rest, overhead, 0, _BLUE)]


def _bar(layer: Layer) -> tuple[str, int, int, float, str]:
    is_frozen = any(tensor.breaks_freeze for tensor in layer.tensors)
    operator = "".join(c if c.isascii() and c.isprintable() else "?" for c in layer.operator[:40])
    name = f"{layer.label} {operator}" + (" (frozen!)" if is_frozen else "")
    move = min(100 * (layer.distance.relative or 0), 200)
    return name, layer.size, layer.cost, move, _RED if is_frozen else _BLUE
