"""A comparison as lines for a terminal."""

from collections.abc import Iterator, Sequence

from blobtool.explain.comparison import Comparison
from blobtool.explain.layers import Layer
from blobtool.explain.link import Link, duration
from blobtool.text import columns

_HEADINGS = "op", "layer", "weights", "status", "differ", "moved by", "bytes", "in patch"
_NUMBER_COLUMNS = range(4, 8)
_MOST_NAMES = 3


def report_lines(comparison: Comparison, link: Link, every_layer: bool) -> Iterator[str]:
    size, whole = len(comparison.patch), comparison.blob_size
    yield from columns([_HEADINGS, *_rows(comparison, every_layer)], right=_NUMBER_COLUMNS)
    yield ""
    if comparison.removed:
        yield f"Removed: {some([tensor.name for tensor in comparison.removed])}"
    yield from (f"Key {change}" for change in comparison.keys)
    yield f"Patch: {size:,} bytes, {size / whole:.1%} of the new blob's {whole:,}"
    yield (
        f"Time:  {duration(link.seconds(size))} at {link.name}, "
        f"against {duration(link.seconds(whole))} for the blob"
    )
    if smaller := comparison.codec_2_size:
        yield (
            f"Codec 2: {smaller:,} bytes, which saves {1 - smaller / size:.0%}. "
            "Give --codec 2 if the devices' firmware has it."
        )
    if comparison.advice:
        yield f"Advice: {comparison.advice.text}"


def some(names: Sequence[str]) -> str:
    shown = [name if len(name) <= 60 else f"...{name[-57:]}" for name in names[:_MOST_NAMES]]
    return ", ".join(shown) + (
        f" and {len(names) - _MOST_NAMES} more" if names[_MOST_NAMES:] else ""
    )


def _rows(comparison: Comparison, every_layer: bool) -> Iterator[Sequence[str]]:
    def summary(text: str, size: int | None, cost: int) -> Sequence[str]:
        return "", text, "", "", "", "", "" if size is None else f"{size:,}", f"{cost:,}"

    quiet = []
    for layer in comparison.layers:
        if every_layer or layer.status != "same" or layer.cost:
            yield _row(layer)
        else:
            quiet.append(layer.size)
    if quiet:
        yield summary(f"{len(quiet)} unchanged", sum(quiet), 0)
    rest = comparison.blob_size - sum(layer.size for layer in comparison.layers)
    name = "graph and keys" if comparison.layers else "bytes"
    yield summary(name, max(rest, 0), comparison.graph_bytes)
    yield summary("patch header", None, comparison.header_bytes)


def _row(layer: Layer) -> Sequence[str]:
    tensor, distance = layer.main.tensor, layer.distance
    is_known = distance.count and layer.status != "same"
    is_frozen = any(t.breaks_freeze for t in layer.tensors)
    return (
        layer.label,
        layer.operator,
        f"{tensor.dtype} {'x'.join(map(str, tensor.shape))}",
        layer.status + (" (frozen!)" if is_frozen else ""),
        _percent(distance.differing / distance.count) if is_known else "",
        _percent(distance.relative) if is_known and distance.relative is not None else "",
        f"{layer.size:,}",
        f"{layer.cost:,}",
    )


def _percent(share: float) -> str:
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">999%" if share > 9.99 else f"{share:.1%}"
