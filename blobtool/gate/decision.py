"""The one function that decides whether a model may go to a device.

It asks three questions. Would the device's receiver take the update (receiver.py)? Would the
firmware's runtime compute the model rightly (blobtool.check)? Would the application, written for
the model that runs now, understand the new one (succession.py)? Each answers with findings. An
error of the first kind is final, since the device would refuse. `force` overrides the others.

Nothing here reads a file, a clock or a database, so the same inputs give the same decision.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from blobtool.blob import Blob
from blobtool.check import Finding, IncompatibleError, check_firmware, check_model
from blobtool.delta import PatchHeader, Profile
from blobtool.gate import receiver
from blobtool.gate.receiver import refusal
from blobtool.gate.succession import Outline, check_succession
from blobtool.release import Abilities, Partition, Release, release_of

_MOST_SHOWN = 3


@dataclass(frozen=True)
class Plan:
    partition: str
    release: Release
    """The release that was given, or else an unsigned one to number and sign."""
    profile: Profile
    """The kind of patch to make."""


@dataclass(frozen=True)
class Decision:
    blocking: tuple[Finding, ...]
    """The errors that stop the update."""
    overridden: tuple[Finding, ...]
    """The errors that `force` let pass. They belong in an audit log."""
    warnings: tuple[Finding, ...]
    plan: Plan | None = None
    """None if anything blocks."""

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.blocking + self.overridden + self.warnings

    @property
    def can_be_forced(self) -> bool:
        """Whether the update is blocked, and `force` would send it."""
        return bool(self.blocking) and not any(error.receiver_refuses for error in self.blocking)

    @property
    def reason(self) -> str:
        """Why the update is blocked, in one line and without advice."""
        return "; ".join(error.message for error in self.blocking)

    def raise_if_blocked(self) -> None:
        if not self.blocking:
            return
        by_advice: dict[str, list[str]] = {}
        for error in self.blocking[:_MOST_SHOWN]:
            by_advice.setdefault(error.advice, []).append(error.message)
        told = (f"{'; '.join(messages)}. {advice}." for advice, messages in by_advice.items())
        sentences = [" Also, ".join(told)]
        if (more := len(self.blocking) - _MOST_SHOWN) > 0:
            sentences.append(f"There are {more} more.")
        if self.can_be_forced:
            sentences.append("--force overrides this.")
        raise IncompatibleError(" ".join(sentences))


def decide(
    blob: Blob | None,
    abilities: Abilities,
    partition: str | None = None,
    running: Blob | Outline | None = None,
    *,
    force: bool = False,
    release: Release | None = None,
    patch: PatchHeader | None = None,
    may_drop_needs: bool = False,
    inherit: bool = False,
) -> Decision:
    """Decide whether the blob may replace `running` in a partition of this device.

    `running` is None if the partition is empty or its model is unknown. Keys and sequence floors
    are checked only if the `release` is given, and the room for staging only with the `patch`. A
    caller that learns these later can ask `check_release` and `check_patch` then. Where the blob
    cannot be seen, as in an encrypted update, it is None and the release stands for it.
    `inherit` is as for `check_succession`.

    With `may_drop_needs`, `force` also overrides an unmet format, accelerator, operator or arena,
    by leaving those needs out of the plan's release.
    """
    target = abilities.partition(partition)
    if release is not None:
        findings = receiver.check_release(release, abilities)
    else:
        assert blob is not None
        release = release_of(blob, abilities.product, target.name)
        findings = receiver.check_contents(release, abilities, target)
        if findings and may_drop_needs:
            release, findings = _drop_needs(release, findings, abilities, target)
    findings += receiver.check_decoder(abilities, target)
    if patch is not None:
        findings += receiver.check_patch(patch, abilities, target)
    if blob is not None:
        said = {finding.code for finding in findings}
        findings += check_model(blob)
        findings += (f for f in check_firmware(blob, abilities, target) if f.code not in said)
    if release.action == "install":
        if running is None and target.active not in (None, release.sha256):
            running = Outline()
        new = blob or release.needs
        findings += check_succession(new, running, target, abilities.accelerator, inherit=inherit)
        if blob is None:
            findings.append(_unchecked_weights(is_encrypted=patch is None))
    plan = Plan(target.name, release, abilities.profile(target.name))
    return judge(findings, force=force, plan=plan)


def decide_without_device(blob: Blob, running: Blob | None, *, force: bool = False) -> Decision:
    """The part of `decide` that needs no device's report, for a file or a signature."""
    return judge([*check_model(blob), *check_succession(blob, running)], force=force)


def _unchecked_weights(*, is_encrypted: bool) -> Finding:
    why, advice = "is encrypted", "To check them, give its key: --encrypt NAME.key"
    if not is_encrypted:
        why = "is a delta from a blob that is unknown here"
        advice = "Check them with `blobtool check NEW --against OLD`"
    message = f"the update {why}, so its weights, labels and settings were not checked"
    return Finding("warning", "unchecked", message, advice)


def _drop_needs(
    release: Release, findings: list[Finding], abilities: Abilities, target: Partition
) -> tuple[Release, list[Finding]]:
    needs = replace(release.needs, format=None, accelerator=None, operators=(), arena=None)
    release = replace(release, needs=needs)
    left = receiver.check_contents(release, abilities, target)
    return release, [f if f in left else replace(f, receiver_refuses=False) for f in findings]


def judge(
    findings: Iterable[Finding], *, force: bool = False, plan: Plan | None = None
) -> Decision:
    """Sort findings into those that block, those that `force` overrides, and warnings."""
    blocking, overridden, warnings = [], [], []
    for finding in findings:
        if finding.severity == "warning":
            warnings.append(finding)
        elif force and not finding.receiver_refuses:
            overridden.append(finding)
        else:
            blocking.append(finding)
    return Decision(tuple(blocking), tuple(overridden), tuple(warnings), None if blocking else plan)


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
