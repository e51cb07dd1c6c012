"""The C header, with a uTensor RomTensor for each constant.

uTensor wants fully-connected weights transposed. If the blob was not packed that way, the tensor
transposes at each read, which is right but slower. A constant that uTensor cannot hold, such as
int64, float16 or one in a blocked layout, gets only its pointer.
"""

import re
from collections import Counter
from collections.abc import Callable

from blobtool.blob import Blob
from blobtool.export.c_text import fill
from blobtool.export.header import NamedTensor, header_text, id_of, named_tensors, prefix_for
from blobtool.layouts import native_layouts
from blobtool.model import Tensor

_TYPES = {
    "float32": "flt",
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32)},
}
_MAX_RANK, _MAX_EXTENT = 4, 65535


def utensor_header(blob: Blob, name: str, warn: Callable[[str], None]) -> str:
    prefix = prefix_for(name)
    constants = named_tensors(blob)[: len(blob.table)]
    usable = [item for item in constants if _is_expressible(item.tensor)]
    if len(usable) < len(constants):
        first = next(item.tensor for item in constants if not _is_expressible(item.tensor))
        warn(
            f"uTensor has no tensor for {len(constants) - len(usable)} of the constants, such as "
            f"{first.name} ({first.dtype} {list(first.shape)} {first.layout or 'dense'}). "
            "The header gives only pointers to those."
        )
    dense = _dense_weights(blob)
    turned = {item.name for item in usable if item.tensor.place in dense and not item.tensor.layout}
    if turned:
        warn(
            "uTensor wants fully-connected weights transposed, so the header transposes at every "
            "read. It is quicker to pack with `--weights-only --layout utensor` and export that."
        )
    extra = fill(
        "utensor.hpp",
        prefix,
        tensors="\n".join(_factory(item, prefix, item.name in turned) for item in usable),
        aliases=_aliases([item for item in usable if item.name not in turned], prefix),
    )
    return header_text(blob, prefix, extra)


def _dense_weights(blob: Blob) -> set[tuple[int, int]]:
    if blob.model:
        return {place for place, tag in native_layouts(blob.model).items() if tag == "oi"}
    return {
        tensor.place
        for tensor in blob.table
        if len(tensor.shape) == 2 and blob.operator_of.get(tensor.place) == "FULLY_CONNECTED"
    }


def _is_expressible(tensor: Tensor) -> bool:
    fits = len(tensor.shape) <= _MAX_RANK and all(0 < n <= _MAX_EXTENT for n in tensor.shape)
    return fits and tensor.dtype in _TYPES and tensor.layout in ("", "io")


def _factory(item: NamedTensor, prefix: str, is_turned: bool) -> str:
    tensor = item.tensor
    shape = tensor.shape[::-1] if is_turned or tensor.layout else tensor.shape or (1,)
    kind = f"{prefix}_transposed_" if is_turned else "uTensor::RomTensor"
    arguments = f"TensorShape({', '.join(map(str, shape))}), {_TYPES[tensor.dtype]}, data"
    return (
        f"static inline uTensor::Tensor {prefix}_tensor_{item.name}(const void *base) {{\n"
        f"    const void *data = {prefix}_data_{item.name}(base);\n"
        f"    uTensor::RomTensor *rom = new {kind}({arguments});\n"
        f"    return {prefix}_tensor_(rom, base, {id_of(item, prefix)});\n}}"
    )


def _aliases(items: list[NamedTensor], prefix: str) -> str:
    """The names that utensor_cgen gives, where they are identifiers and mean one tensor."""
    names = [re.sub("[:/]", "_", f"data_{item.tensor.name}:0") for item in items]
    uses = Counter(names)
    return "\n".join(
        f"#define {alias} {prefix}_data_{item.name}({prefix.upper()}_BASE)"
        for alias, item in zip(names, items, strict=True)
        if uses[alias] == 1 and re.fullmatch(r"\w+", alias, re.ASCII)
    )
