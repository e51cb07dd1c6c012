"""The choices that decide where a blob's bytes lie."""

from dataclasses import dataclass
from typing import Self

from blobtool.blob.header import DamagedBlob, NewerBlob
from blobtool.errors import BlobtoolError
from blobtool.layouts.tags import KINDS, TAGS, check_choice

DEFAULT_ALIGN = 16
_ALIGNS = [1 << power for power in range(2, 17)]
_SECTORS = [1 << power for power in range(6, 21)]

_ALIGN, _WEIGHTS_ONLY, _RAW, _SECTOR, _FIRST_LAYOUT = 1, 2, 3, 4, 16


@dataclass(frozen=True)
class PackOptions:
    align: int = DEFAULT_ALIGN
    weights_only: bool = False
    raw: bool = False
    sector: int = 0
    """If not 0, trainable tensors get flash sectors of this size to themselves."""
    layouts: tuple[tuple[str, str], ...] = ()
    """Pairs of a kind of operator and the oneDNN tag for its weights."""

    def __post_init__(self) -> None:
        if self.align not in _ALIGNS:
            raise BlobtoolError(f"cannot align to {self.align}. Give a power of two, 4 to 65536.")
        if self.sector and self.sector not in _SECTORS:
            raise BlobtoolError(
                f"cannot use sectors of {self.sector} bytes. Give a power of two, 64 to 1048576."
            )
        for kind, tag in self.layouts:
            check_choice(kind, tag)
        if self.layouts and not self.weights_only:
            raise BlobtoolError("no stock runtime reads reordered weights. Add --weights-only.")
        if self.raw and (self.weights_only or self.sector or self.align != DEFAULT_ALIGN):
            raise BlobtoolError(
                "--raw leaves the bytes as they are. Drop the other layout options."
            )
        changed = {k: tag for k, tag in dict(self.layouts).items() if tag != KINDS[k].native}
        object.__setattr__(self, "layouts", tuple(sorted(changed.items())))

    def to_bytes(self) -> bytes:
        """Two bytes for each choice that is not the default: which one, and its value."""
        pairs = {
            _ALIGN: self.align.bit_length() - 1 if self.align != DEFAULT_ALIGN else 0,
            _WEIGHTS_ONLY: int(self.weights_only),
            _RAW: int(self.raw),
            _SECTOR: max(self.sector.bit_length() - 1, 0),
        }
        for kind, tag in self.layouts:
            pairs[_FIRST_LAYOUT + list(KINDS).index(kind)] = 1 + TAGS.index(tag)
        return bytes(byte for pair in sorted(pairs.items()) if pair[1] for byte in pair)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        pairs = dict(zip(data[::2], data[1::2], strict=False))
        layouts = []
        for number, kind in enumerate(KINDS, _FIRST_LAYOUT):
            if 0 < pairs.get(number, 0) <= len(TAGS):
                layouts.append((kind, TAGS[pairs.pop(number) - 1]))
        if unknown := pairs.keys() - {_ALIGN, _WEIGHTS_ONLY, _RAW, _SECTOR}:
            raise NewerBlob(f"packing option {min(unknown)}")
        options = cls(
            align=1 << pairs[_ALIGN] if _ALIGN in pairs else DEFAULT_ALIGN,
            weights_only=_WEIGHTS_ONLY in pairs,
            raw=_RAW in pairs,
            sector=1 << pairs[_SECTOR] if _SECTOR in pairs else 0,
            layouts=tuple(layouts),
        )
        if options.to_bytes() != data:
            raise DamagedBlob("its packing options cannot be read")
        return options
