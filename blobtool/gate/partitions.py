"""Which of a device's partitions a model belongs in."""

from collections.abc import Collection, Sequence

from blobtool.check import Finding
from blobtool.gate.receiver import refusal


def choose_partition(
    partitions: Sequence[str],
    model: str | None,
    running_in: Collection[str] = (),
    asked: str | None = None,
) -> str | Finding:
    """The partition that was asked for, or else the only one that the evidence points to.

    The evidence is the partitions that run some version of the model, `running_in`, and a partition
    that has the model's name. A device with one partition needs none.
    """
    advice = "Choose one with --partition"
    if asked is not None:
        if asked in partitions:
            return asked
        message = f"the device has no partition {asked}, only {', '.join(partitions)}"
        return refusal("partition", message, advice, found=asked)
    likely = [name for name in partitions if name in running_in or name == model]
    candidates = likely or partitions
    if len(candidates) == 1:
        return candidates[0]
    message = f"{model or 'the model'} could go into the partition {' or '.join(candidates)}"
    return refusal("ambiguous-partition", message, advice)
