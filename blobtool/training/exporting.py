"""The files that onert-micro reads before it trains: a checkpoint, and its training config."""

import struct
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from blobtool.errors import BlobtoolError
from blobtool.model import Model, Tensor
from blobtool.training.frame import TrainedState
from blobtool.training.indexed import MICRO_WEIGHTS, micro_tensors, write_micro
from blobtool.training.layers import as_ranges, layers, weights_of
from blobtool.training.settings import settings_of
from blobtool.training.weights import labels
from blobtool.values import parse_operators

RANKS = ("all", "bias", "upper", "lower")
"""In the order of onert-micro's OpTrainableRankType."""

ADAM_CRASHES = "with a config file, Adam and frozen weights, onert-micro crashes in saveCheckpoint."

_CONFIG_MAGIC, _CONFIG_VERSION = 29, 1
_MOST_OPERATORS = 1 << 16


class Exported(NamedTuple):
    data: bytes
    tensors: list[Tensor]
    warnings: list[str]


def export_checkpoint(model: Model, operators: str | None = None) -> Exported:
    """An onert-micro checkpoint at step 0. By default it follows a circle+'s list, or has all."""
    if len(model.subgraphs) > 1:
        raise BlobtoolError("a checkpoint covers one subgraph. Ship the whole blob instead.")
    chosen = _chosen(model, operators)
    first = min(chosen, default=len(model.subgraphs[0].operators))
    data, tensors = (
        write_micro(model, first, TrainedState("onert-micro", {})),
        micro_tensors(model, first),
    )
    saved = set(tensors)
    absent = [tensor for tensor in weights_of(model, chosen) if tensor not in saved]
    warning = f"onert-micro would not load {labels(absent)}, so the checkpoint leaves that out."
    return Exported(data, tensors, [warning] if absent else [])


def _chosen(model: Model, operators: str | None) -> Sequence[int]:
    count = len(model.subgraphs[0].operators)
    if operators and operators.strip().lower() != "trainable":
        return parse_operators(operators, count)
    settings = settings_of(model)
    if settings and settings.trainable_ops is not None:
        return settings.trainable_ops
    if operators:
        raise BlobtoolError("the model has no list of what trains. Use `blobtool train-config`.")
    return range(count)


def parse_ranks(texts: Sequence[str], model: Model, chosen: Collection[int]) -> dict[int, str]:
    """Each text is like `bias` for all chosen operators with weights, or `1-3=bias`."""
    ranks, weights = dict[int, str](), layers(model)
    for text in texts:
        where, _, word = text.lower().replace(":", "=").rpartition("=")
        word = word.replace("_", " ").replace("-", " ").replace("only", "").strip()
        if word not in RANKS:
            raise BlobtoolError(f"'{text}' names no rank. Use {', '.join(RANKS)}, as in 2=bias.")
        named = parse_operators(where, len(model.subgraphs[0].operators)) if where else chosen
        if outside := set(named) - set(chosen):
            raise BlobtoolError(f"operator {as_ranges(outside)} does not train. Add it to --train.")
        if where and not weights.keys() & set(named):
            raise BlobtoolError(f"operator {as_ranges(named)} has no weights. Rank one that has.")
        ranks |= {index: word for index in named if index in weights}
    return ranks


def lacks_moments(model: Model, chosen: Collection[int], ranks: Mapping[int, str]) -> bool:
    """Whether some weights stay frozen. Adam keeps no moments for them, and after a config file
    onert-micro's `saveCheckpoint` reads those all the same, and crashes."""
    operators = model.subgraphs[0].operators
    saved = (index for index in layers(model) if operators[index].name in MICRO_WEIGHTS)
    return any(index not in chosen or ranks.get(index) == "bias" for index in saved)


def refuse_crashes(
    model: Model, chosen: Collection[int], ranks: Mapping[int, str], optimizer: str
) -> None:
    """Refuse a config file that onert-micro's trainer does not survive."""
    operators = model.subgraphs[0].operators
    halves = (index for index, rank in ranks.items() if rank in ("upper", "lower"))
    if dense := [index for index in halves if operators[index].name == "FULLY_CONNECTED"]:
        raise BlobtoolError(
            f"the rank {ranks[dense[0]]} crashes onert-micro in a FULLY_CONNECTED (operator "
            f"{as_ranges(dense)}), where it overflows the heap. Use the rank all or bias."
        )
    if optimizer == "adam" and lacks_moments(model, chosen, ranks):
        raise BlobtoolError(f"{ADAM_CRASHES} Give --optimizer sgd, or train every layer whole.")


def rank_warnings(model: Model, ranks: Mapping[int, str], optimizer: str) -> list[str]:
    weights, found = layers(model), []
    if any(rank != "all" for rank in ranks.values()):
        found.append("ranks are onert-micro's alone: onert trains these operators whole.")
    if bare := [i for i, rank in ranks.items() if rank == "bias" and len(weights[i]) < 2]:
        found.append(f"operator {as_ranges(bare)} has no bias, so nothing of it will train.")
    if optimizer == "sgd" and "lower" in ranks.values():
        found.append("onert-micro's SGD writes a lower half's update to the upper half. Use adam.")
    return found


def micro_config(chosen: Sequence[int], ranks: Mapping[int, str]) -> bytes:
    """What `OMConfig::training_context.training_config_info_data` points at."""
    operators = sorted(set(chosen))
    if not operators or operators[-1] >= _MOST_OPERATORS:
        raise BlobtoolError(
            "onert-micro's config lists at least one operator, each below 65,536. "
            "Choose them with --train."
        )
    count = len(operators)
    codes = bytes(RANKS.index(ranks.get(index, "all")) for index in operators)
    return struct.pack(f"<HBxI{count}H", _CONFIG_MAGIC, _CONFIG_VERSION, count, *operators) + codes
