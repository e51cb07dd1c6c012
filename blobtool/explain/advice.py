"""The one remark that is most likely to make the next patch smaller."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

from blobtool.blob import Blob
from blobtool.delta import Profile, useful_codec
from blobtool.explain.layers import Layer

_LARGE = 0.08
"""A patch below this share of the blob needs no advice."""


class Advice(NamedTuple):
    code: str
    text: str


def advise(
    old: Blob, new: Blob, layers: Sequence[Layer], size: int, profile: Profile
) -> Advice | None:
    if old == new:
        return Advice("identical", "The two versions are identical. There is nothing to ship.")
    if size < max(_LARGE * len(new.data), 512):
        return None
    is_compiled = useful_codec(new) == 2
    if is_compiled and profile.codec == 1:
        return Advice(
            "vela",
            "Vela compresses weights, so codec 1 sends a layer whole if it changed at all. "
            "For devices without codec 2, fine-tune only the last layers, with the same "
            "calibration data.",
        )
    if old.options != new.options:
        return Advice(
            "options",
            "The two blobs were packed with different options, which can hide what they share. "
            "Give the new version as a model, and it is packed like the old one.",
        )
    if new.options.raw and not layers:
        return _about_raw(new)
    return _about_layers(layers, size, profile.window, can_fit=not (new.in_place or is_compiled))


def _about_raw(new: Blob) -> Advice | None:
    if new.data[4:8] in (b"TFL3", b"CIR0"):
        return Advice("raw", "This is a model that blobtool can read. Drop --raw to use that.")
    sample = new.data[: 1 << 20]
    if len(zlib.compress(sample, 1)) > 0.99 * len(sample):
        return Advice(
            "compressed",
            "The file looks compressed or encrypted, which hides what two versions share. "
            "Compare the files from before that step.",
        )
    return None


def _about_layers(layers: Sequence[Layer], size: int, window: int, can_fit: bool) -> Advice | None:
    def share(*statuses: str) -> float:
        return sum(layer.cost for layer in layers if layer.status in statuses) / size

    weights = sum(layer.cost for layer in layers) / size
    if weights < 0.4:
        return Advice(
            "graph",
            "Most of the patch is the graph and not the weights. "
            "Convert both versions with the same converter and settings.",
        )
    if share("converted") > weights / 2:
        return Advice(
            "converted",
            "The weights changed type, so they are sent whole. Later versions will be cheaper.",
        )
    if share("retrained", "added") > weights / 2:
        return Advice(
            "retrained",
            "The weights are unrelated to the old ones, as after training from scratch. "
            "Fine-tuning the old model instead would ship for a fraction of this.",
        )
    if window and share("same") > 0.2:
        return Advice(
            "window",
            "Weights moved further than the one-slot window reaches, so they are sent again. "
            "A larger window, or two slots, would avoid that.",
        )
    if can_fit and share("changed") > 0.5:
        return Advice(
            "fit",
            "This is a fine-tune. If it need not arrive bit for bit, "
            "`blobtool fit` makes a close version with a much smaller patch.",
        )
    return None
