"""The pairs and budgets that `fit` turns down."""

from blobtool.blob import Blob
from blobtool.errors import BlobtoolError
from blobtool.explain import Comparison
from blobtool.model import accelerator

_INSTEAD = "`blobtool diff` makes the lossless patch."


def check_forms(old: Blob, new: Blob, graph: bytes | None) -> None:
    if old.options.raw or new.options.raw:
        raise BlobtoolError(f"a raw blob has no weights that could be fitted. {_INSTEAD}")
    if new.model and accelerator(new.model):
        raise BlobtoolError(
            "Vela has compressed these weights, so they cannot be fitted. "
            f"Train fewer layers instead. {_INSTEAD}"
        )
    if graph is not None and old.model and new.model:
        raise BlobtoolError("both versions have their own graph. Drop --graph.")


def check_related(comparison: Comparison) -> None:
    """Most of the weights have to be the old ones, moved a little."""
    changes = [change for layer in comparison.layers for change in layer.tensors]

    def size(*statuses: str) -> int:
        return sum(change.tensor.data.size for change in changes if change.status in statuses)

    half = sum(change.tensor.data.size for change in changes) / 2
    if size("converted") > half:
        raise BlobtoolError(f"the two models keep their weights in different types. {_INSTEAD}")
    if size("converted", "retrained", "added") > half:
        raise BlobtoolError(
            "the models are unrelated: most of the new weights are not a fine-tune of the old "
            f"ones. Fine-tune the old model instead. {_INSTEAD}"
        )


def over_budget(budget: int, floor: int, lossless: int) -> BlobtoolError:
    return BlobtoolError(
        f"a budget of {budget:,} bytes cannot be met: the patch takes {floor:,} before any weight "
        f"moves, and {lossless:,} without loss. Raise the budget."
    )
