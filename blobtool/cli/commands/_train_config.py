"""What `blobtool train-config` reads, makes and shows. Nothing here writes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, astuple, replace
from pathlib import Path
from typing import Any

from blobtool.blob import load_blob, unpack
from blobtool.blob.loading import naming
from blobtool.blob.packing import repack
from blobtool.cli.commands._training import holds_model, overridden
from blobtool.cli.tables import facts, table
from blobtool.files import read_file
from blobtool.training import layers
from blobtool.training.estimate import Estimate, Estimator
from blobtool.training.exporting import (
    ADAM_CRASHES,
    lacks_moments,
    micro_config,
    parse_ranks,
    rank_warnings,
    refuse_crashes,
)
from blobtool.training.parameters import MOST_BYTES, read_parameters
from blobtool.training.settings import TrainingSettings, onert_warnings, settings_of, with_settings
from blobtool.training.trainer import graph_of


class TrainConfig:
    def __init__(self, path: Path, change: float) -> None:
        self._blob = load_blob(path)
        with naming(path):
            self._model = graph_of(self._blob)
            self._settings = settings_of(self._model)
        self._operators = self._model.subgraphs[0].operators
        self._change, self._estimator = change, Estimator(self._model, change)
        self._ranks: dict[int, str] = {}
        self._noted: list[str] = []
        self._has_config = False

    @property
    def _chosen(self) -> tuple[int, ...]:
        return (self._settings and self._settings.trainable_ops) or ()

    def change(
        self, file: Path | None, options: Mapping[str, Any], ranks: Sequence[str], for_micro: bool
    ) -> None:
        """What is not given stays as the model has it."""
        own, defaults = self._settings, TrainingSettings.for_model(self._model)
        data = read_file(file, MOST_BYTES) if file else b""

        def over(settings: TrainingSettings) -> tuple[TrainingSettings, list[str]]:
            noted: list[str] = []
            if settings.trainable_ops is None:
                settings = replace(settings, trainable_ops=defaults.trainable_ops)
            if file:
                with naming(file):
                    settings, noted = read_parameters(data, settings, len(self._operators))
            return overridden(settings, self._model, options).checked(), noted

        self._settings, noted = over(own or defaults)
        self._noted += [f"{file}: {warning}" for warning in noted]
        self._ranks = parse_ranks(ranks, self._model, self._chosen)
        # Only a config file gets onert-micro to skip a layer.
        needs_config = for_micro or layers.reading_warnings(self._model, self._chosen)
        if own is None and self._chosen and needs_config and self._adam_may_crash:
            self._settings = over(replace(defaults, optimizer="sgd"))[0]
        if options["optimizer"] and self._adam_may_crash:
            self._noted.append(f"{ADAM_CRASHES} Give it no such file, or use --optimizer sgd.")

    @property
    def _adam_may_crash(self) -> bool:
        is_adam = self._settings is not None and self._settings.optimizer == "adam"
        return is_adam and lacks_moments(self._model, self._chosen, self._ranks)

    def files(self, output: Path | None, config: Path | None) -> dict[Path, bytes]:
        made = {}
        if output:
            assert self._settings
            if output.suffix.lower() == ".tflite":
                holds_model(output, "circle")
            made[output] = with_settings(unpack(self._blob), self._settings)
            if output.suffix.lower() == ".blob":
                made[output] = repack(made[output], self._blob).data
            elif self._blob.keys or self._blob.attachments:
                self._noted.append("the blob's keys and files are left out. Write a .blob instead.")
        if config:
            assert self._settings
            made[config], self._has_config = micro_config(self._chosen, self._ranks), True
            refuse_crashes(self._model, self._chosen, self._ranks, self._settings.optimizer)
        return made

    @property
    def warnings(self) -> list[str]:
        if not (settings := self._settings):
            return []
        model, found = self._model, list(self._noted)
        if outside := set(self._chosen) - set(range(len(self._operators))):
            return [f"there is no operator {min(outside)}. Choose again with --train."]
        found += layers.choice_warnings(model, self._chosen)
        if not self._has_config:
            found += layers.reading_warnings(model, settings.trainable_ops)
        found += layers.session_warnings(model, self._chosen)
        found += layers.backward_warnings(model, self._chosen)
        if settings.loss == "sparse-cce":
            found.append("onert does not load a model whose loss is sparse-cce. Use --loss cce.")
        found += onert_warnings(model, settings)
        return found + rank_warnings(model, self._ranks, settings.optimizer)

    def _estimate(self) -> Estimate | None:
        if not self._chosen:
            return None
        return self._estimator.estimate(layers.as_ranges(self._chosen), self._chosen, self._ranks)

    def _choices(self) -> list[Estimate]:
        return [self._estimator.estimate(*one) for one in self._estimator.usual_choices().items()]

    def _rows(self) -> Iterator[dict[str, Any]]:
        weights, chosen = layers.layers(self._model), set(self._chosen)
        for operator in self._operators:
            yield {
                "index": operator.index,
                "name": operator.name,
                "weight_bytes": sum(t.data.size for t in weights.get(operator.index, ())),
                "trains": operator.index in chosen,
                "rank": self._ranks.get(operator.index, "all"),
            }

    def to_json(self, every_choice: bool) -> dict[str, Any]:
        document = self._settings.to_json() if self._settings else {"trainable_ops": None}
        document |= {"circle_plus": self._settings is not None, "operators": list(self._rows())}
        document["estimate"] = asdict(own) if (own := self._estimate()) else None
        if every_choice:
            document["choices"] = list(map(asdict, self._choices()))
        return document | {"warnings": self.warnings}

    def lines(self, every_choice: bool) -> Iterator[str]:
        if self._settings:
            yield from facts(_described(self._settings))
            if self._chosen and self._adam_may_crash:
                yield f"Use this without --micro-config: {ADAM_CRASHES}"
        else:
            yield "This model has no training settings. Add them with --train last2 -o PLUS.circle."
        yield ""
        yield from table("#, Operator, Weight bytes, Trains", map(_cells, self._rows()))
        estimates = [*filter(None, [self._estimate()]), *(self._choices() if every_choice else ())]
        if estimates:
            yield ""
            yield f"Estimated bytes, if the weights move by {self._change * 100:g}%:"
            headings = "--train, Parameters, Patch, Checkpoint, RAM with SGD, RAM with Adam"
            yield from table(headings, (astuple(estimate)[:-1] for estimate in estimates))


def _cells(row: dict[str, Any]) -> list[object]:
    trains = "yes" if row["rank"] == "all" else row["rank"]
    return [row["index"], row["name"], row["weight_bytes"], trains if row["trains"] else ""]


def _described(settings: TrainingSettings) -> dict[str, object]:
    optimizer = f"{settings.optimizer}, learning rate {settings.learning_rate:g}"
    if settings.optimizer == "adam":
        optimizer += f", betas {settings.beta1:g} and {settings.beta2:g}"
        optimizer += f", epsilon {settings.epsilon:g}"
    logits = " from logits" if settings.from_logits and settings.loss != "mse" else ""
    listed = settings.trainable_ops
    return {
        "Trainable operators": "not listed" if listed is None else str(list(listed)),
        "Optimizer": optimizer,
        "Loss": f"{settings.loss}{logits}, {settings.reduction} over the batch",
        "Batch size": settings.batch_size,
        "Epochs": settings.epochs or "not given",
    }
