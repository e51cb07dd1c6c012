"""A C header that finds every tensor of a blob from a base pointer."""

import struct
import textwrap
import zlib
from typing import NamedTuple

from blobtool.blob import Blob
from blobtool.export.c_text import comment, fill, identifier, unique_identifiers
from blobtool.export.errors import ExportError
from blobtool.model import Tensor, dtype_bits, dtype_code

_C_TYPES = {
    "float32": "float",
    "float64": "double",
    "float16": "uint16_t",
    "bfloat16": "uint16_t",
} | {f"{sign}int{bits}": f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)}


class NamedTensor(NamedTuple):
    tensor: Tensor
    name: str
    """An identifier that no other tensor has."""


def prefix_for(name: str) -> str:
    """What starts every identifier in a header. `blob_` belongs to the receiver."""
    prefix = identifier(name)
    is_usable = prefix[:1].isalpha() and prefix.partition("_")[0] != "blob"
    return prefix if is_usable else f"model_{prefix}".rstrip("_")


def named_tensors(blob: Blob) -> list[NamedTensor]:
    """In the order of their ids: the table's constants, then the quantized activations."""
    if blob.in_place or not blob.table:
        kind = "is raw, ONNX or ExecuTorch" if blob.in_place else "has no constant tensors"
        raise ExportError(f"the blob {kind}, so a header has nothing to point at. Use its address.")
    activations = sorted((t for t in blob.quantized if not t.data.size), key=lambda t: t.place)
    # A weights-only blob has no names for activations, and both forms give the same code.
    names = [tensor.name for tensor in blob.table]
    names += [f"activation_{t.subgraph}_{t.index}".replace("_0_", "_") for t in activations]
    return list(map(NamedTensor, [*blob.table, *activations], unique_identifiers(names)))


def c_header(blob: Blob, name: str = "model") -> str:
    return header_text(blob, prefix_for(name), extra="")


def header_text(blob: Blob, prefix: str, extra: str) -> str:
    named = named_tensors(blob)
    ids = (
        f"#define {id_of(item, prefix)} {number} {comment(_words(item.tensor))}"
        for number, item in enumerate(named)
    )
    digest = ", ".join(f"0x{byte:02x}" for byte in bytes.fromhex(blob.graph_hash or ""))
    return fill(
        "tensors.h",
        prefix,
        rank=max(1, *(len(item.tensor.shape) for item in named)),
        expects=_expects(blob, prefix),
        constants=len(blob.table),
        count=len(named),
        ids="\n".join(ids),
        infos="\n".join(_info(item.tensor) for item in named),
        is_reordered=int(any(t.layout not in ("", "sparse", "compressed") for t in blob.table)),
        graph=textwrap.indent(textwrap.fill(digest, 48), " " * 8),
        scales=f"0x{_scales_crc(blob, named):08X}",
        accessors="\n".join(_accessor(item, prefix) for item in named[: len(blob.table)]),
        extra=extra,
    )


def id_of(item: NamedTensor, prefix: str) -> str:
    return f"{prefix}_id_{item.name}".upper()


def _expects(blob: Blob, prefix: str) -> str:
    from blobtool.release import needs_of

    needs = needs_of(blob)
    hashes = {"IO": needs.io, "GRAPH": needs.graph, "QUANTIZATION": needs.quantization}
    return "\n".join(
        f"#define {prefix.upper()}_EXPECTS_{name} " + (f'"{digits}"' if digits else "NULL")
        for name, digits in hashes.items()
    )


def _words(tensor: Tensor) -> str:
    return f"{tensor.dtype} {list(tensor.shape)} {tensor.name}".rstrip()


def _info(tensor: Tensor) -> str:
    unit = min(max(dtype_bits(tensor.dtype) // 8, 1), 8)
    channels = tensor.quantization.scale.size // 4 if tensor.quantization else 0
    numbers = (tensor.index, tensor.subgraph, dtype_code(tensor.dtype), unit, tensor.data.size)
    if not (tensor.layout.isascii() and (tensor.layout or "x").isalnum()):
        raise ExportError(f"tensor {tensor.index} has a damaged layout. Pack the model again.")
    shape = ", ".join(map(str, tensor.shape or (0,)))
    fields = [*map(str, numbers), str(channels), f'"{tensor.layout}"', str(len(tensor.shape))]
    return f"    {{{', '.join(fields)}, {{{shape}}}}},"


def _accessor(item: NamedTensor, prefix: str) -> str:
    pointer = f"const {_C_TYPES.get(item.tensor.dtype, 'uint8_t')} *"
    return (
        f"static inline {pointer}{prefix}_data_{item.name}(const void *base) {{\n"
        f"    return ({pointer}){prefix}_data(base, {id_of(item, prefix)});\n}}"
    )


def _scales_crc(blob: Blob, named: list[NamedTensor]) -> int:
    crc = 0
    for grid in filter(None, (item.tensor.quantization for item in named)):
        scales = struct.iter_unpack("<I", grid.scale.of(blob.data))
        for (bits,), zero in zip(scales, grid.zero_points(blob.data), strict=False):
            crc = zlib.crc32(struct.pack("<II", bits, zero % 2**32), crc)
    return crc
