"""The models, samples and budgets that `fit` turns down."""

import numpy as np

from blobtool.blob import Blob
from blobtool.errors import BlobtoolError
from blobtool.evaluation.figures import class_figures, is_at_chance
from blobtool.fit.quality import Judge, Quality, VersionScore
from blobtool.model import accelerator

FEWEST_SAMPLES, FEWEST_OF_A_CLASS = 20, 15
_INSTEAD = "`blobtool diff` makes the lossless patch."
_SCALE = "Scale x as in training"
_WORST_ESTIMATE = 0.06
"""Of a candidate's error. Beyond it, classifiers were seen to agree on less than about 95%."""


def check_forms(old: Blob, new: Blob, graph: bytes | None) -> None:
    if old.in_place or new.in_place:
        raise BlobtoolError(f"raw, ONNX and ExecuTorch blobs cannot be fitted. {_INSTEAD}")
    if new.model and accelerator(new.model):
        raise BlobtoolError(
            "Vela has compressed these weights, so they cannot be fitted. "
            "Train fewer layers instead, and make the patch with `blobtool diff --codec 2`."
        )
    if graph is not None and old.model and new.model:
        raise BlobtoolError("both versions have their own graph. Drop --graph.")


def check_samples(judge: Judge) -> None:
    """On samples that the model makes nothing of, any version would agree with it."""
    if not all(np.isfinite(values).all() for values in judge.values):
        raise BlobtoolError(f"the new model answers with NaN or infinity. {_SCALE}.")
    task, values = judge.criteria.tasks[0], judge.values[0]
    has_classes = task.has_classes and not judge.criteria.scorer
    answers = task.answers(values) if has_classes else values
    if (answers == answers[0]).all():
        raise BlobtoolError(
            f"the new model gives all {len(values):,} samples the same answer, so they cannot "
            f"tell a good version from a bad one. {_SCALE}, and include every class. "
            f"The output was taken as {task}: --task and --threshold change that."
        )
    if judge.truth is not None and len(values) >= FEWEST_SAMPLES:
        figures = class_figures(answers, judge.truth, task.class_names())
        if is_at_chance(figures, task.width if task.name == "classes" else 2):
            raise BlobtoolError(
                f"the new model is no better than chance on these samples: it finds "
                f"{figures.metrics['mean_recall']:.0%} of each class on average. "
                f"{_SCALE}, and check y."
            )


def check_enough(judge: Judge) -> None:
    """Agreement can be promised only for a class that the samples have enough of."""
    if len(judge.samples) < FEWEST_SAMPLES:
        raise BlobtoolError(
            f"agreement cannot be judged on fewer than {FEWEST_SAMPLES} samples. Give hundreds."
        )
    if judge.criteria.scorer or not judge.criteria.by_class:
        return
    for output, (task, values) in enumerate(zip(judge.criteria.tasks, judge.values, strict=True)):
        if task.has_classes:
            names = task.class_names(() if output else judge.criteria.labels)
            answers = task.answers(values)
            seen = np.unique(judge.rows[:, None] * len(names) + answers) % len(names)
            counts = np.bincount(seen, minlength=len(names))
            if (fewest := counts.min()) < FEWEST_OF_A_CLASS:
                where = f" in output {output}" if len(judge.values) > 1 else ""
                few = f"only {fewest}" if fewest else "none"
                raise BlobtoolError(
                    f"the new model answers '{names[counts.argmin()]}'{where} for {few} "
                    f"of the {len(values):,} samples, too few to tell whether a version still "
                    f"does. Give at least {FEWEST_OF_A_CLASS} of each class, scaled as in training."
                )


def old_passes(old: VersionScore, wanted: float) -> BlobtoolError:
    return BlobtoolError(
        f"the old version reaches {wanted:.1%} agreement too, with {old.agreement:.1%} on these "
        "samples, so they cannot tell whether the training has arrived. Add samples that the new "
        "model answers differently, ask for more agreement, or give only --budget."
    )


def check_usable(error: float, quality: Quality | None, by_class: bool, budget: int) -> None:
    """A retrained model starts from zero, so a budget that is too small leaves it useless."""
    advice = f"within {budget:,} bytes. Raise the budget"
    if not quality:
        if error > _WORST_ESTIMATE:
            raise BlobtoolError(
                "the models are unrelated, and little of the new one would be left "
                f"{advice}, or give --eval to measure what is."
            )
    elif not quality.has_scorer:
        score = quality.overall.fitted
        classes = [c for c in score.classes if by_class and c.samples >= FEWEST_OF_A_CLASS]
        if (least := min([score.agreement, *(each.agreement for each in classes)])) < 0.5:
            raise BlobtoolError(
                f"the models are unrelated, and agreement would fall to {least:.0%} {advice}."
            )


def over_budget(budget: int, floor: int, lossless: int) -> BlobtoolError:
    return BlobtoolError(
        f"a budget of {budget:,} bytes cannot be met: the patch takes {floor:,} before any weight "
        f"moves, and {lossless:,} without loss. Raise the budget."
    )
