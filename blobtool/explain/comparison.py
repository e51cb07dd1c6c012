"""A patch, together with the account of its bytes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from blobtool.blob import Blob, KeyChange, key_changes
from blobtool.delta import LATEST_CODEC, Profile, describe_patch, read_header
from blobtool.delta.body import Body, encode_bodies, smallest
from blobtool.delta.header import check_profile
from blobtool.delta.patch import sealed
from blobtool.explain.advice import Advice, advise
from blobtool.explain.layers import Layer, layers_of, tensor_changes
from blobtool.explain.link import UART, Link
from blobtool.explain.npu import with_npu_layers
from blobtool.model import Tensor

_TWO_SLOTS = Profile()


@dataclass(frozen=True)
class Comparison:
    """The layers' costs, `graph_bytes` and `header_bytes` add up to the patch's size."""

    patch: bytes
    layers: Sequence[Layer]
    removed: Sequence[Tensor]
    keys: Sequence[KeyChange]
    advice: Advice | None
    codec_2_size: int | None = None
    """The patch's size in codec 2, if that was not asked for and would be smaller."""

    @property
    def blob_size(self) -> int:
        return read_header(self.patch).result_size

    @property
    def header_bytes(self) -> int:
        return read_header(self.patch).header_size

    @property
    def graph_bytes(self) -> int:
        """All that is not weights or their scales: activations' scales, keys and files too."""
        return len(self.patch) - self.header_bytes - sum(layer.cost for layer in self.layers)

    @property
    def frozen_changed(self) -> list[str]:
        """The names of the tensors that were declared frozen, and changed all the same."""
        return [t.tensor.name for layer in self.layers for t in layer.tensors if t.breaks_freeze]

    def to_json(self, link: Link = UART) -> dict[str, object]:
        return describe_patch(self.patch) | {
            "share": len(self.patch) / self.blob_size,
            "codec_2_size": self.codec_2_size,
            "header_bytes": self.header_bytes,
            "graph_bytes": self.graph_bytes,
            "layers": [layer.to_json() for layer in self.layers],
            "removed": [tensor.name for tensor in self.removed],
            "keys": [_key_json(change) for change in self.keys],
            "frozen_changed": self.frozen_changed,
            "link": link._asdict(),
            "seconds": link.seconds(len(self.patch)),
            "blob_seconds": link.seconds(self.blob_size),
            "advice": self.advice.text if self.advice else None,
            "advice_code": self.advice.code if self.advice else None,
        }


def compare(old: Blob | None, new: Blob, profile: Profile = _TWO_SLOTS) -> Comparison:
    """Make the patch that `blobtool.delta.diff` makes, and explain it."""
    check_profile(profile)
    bodies = encode_bodies(old, new, replace(profile, codec=LATEST_CODEC))
    body, best = smallest(bodies[: profile.codec]), smallest(bodies)
    patch = sealed(old, new, body)
    codec_2_size = None if best is body else len(sealed(old, new, best))
    matches = _with_conversions(old, new, body.matches) if old else {}
    with np.errstate(all="ignore"):
        layers = _layers(old, new, body, matches)
    if not old:
        return Comparison(patch, layers, [], [], None, codec_2_size)
    kept = set(matches.values())
    removed = [tensor for index, tensor in enumerate(old.tensors) if index not in kept]
    advice = advise(old, new, layers, len(patch), body.profile)
    return Comparison(patch, layers, removed, key_changes(old, new), advice, codec_2_size)


def _layers(old: Blob | None, new: Blob, body: Body, matches: Mapping[int, int]) -> list[Layer]:
    opened = {pair.new.program.constants.place for pair, _ in body.npu_bits}
    bits = {n: spent for n, spent in body.tensor_bits.items() if n >= 0}
    bits = {n: spent for n, spent in bits.items() if new.tensors[n].place not in opened}
    costs = _whole_bytes([*bits.values(), *(spent for _, spent in body.npu_bits)], len(body.data))
    changes = tensor_changes(old, new, matches, dict(zip(bits, costs, strict=False)))
    npu_costs = zip((pair for pair, _ in body.npu_bits), costs[len(bits) :], strict=True)
    return with_npu_layers(layers_of(new, changes), old, new, list(npu_costs))


def _with_conversions(old: Blob, new: Blob, matches: Mapping[int, int]) -> dict[int, int]:
    """The codec has no use for a tensor's earlier self in another type, but a reader has."""
    found, taken = dict(matches), set(matches.values())
    free: dict[tuple[int, ...], list[int]] = {}
    for index, tensor in reversed(list(enumerate(old.tensors))):
        if index not in taken:
            free.setdefault(tensor.shape, []).append(index)
    for index, tensor in enumerate(new.tensors):
        if index not in found and free.get(tensor.shape):
            found[index] = free[tensor.shape].pop()
    return found


def _whole_bytes(bits: Sequence[float], most: int) -> list[int]:
    """Rounded so that the errors do not add up, and the sum is at most `most`."""
    ends = np.minimum(np.rint(np.cumsum([0, *bits]) / 8), most)
    return [int(size) for size in np.diff(ends)]


def _key_json(change: KeyChange) -> dict[str, object]:
    def plain(value: object) -> object:
        is_finite = not isinstance(value, float) or np.isfinite(value)
        return value.hex() if isinstance(value, bytes) else value if is_finite else str(value)

    return change._asdict() | {"old": plain(change.old), "new": plain(change.new)}
