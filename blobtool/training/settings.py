"""The training settings of a circle+: a small flatbuffer in the model's metadata."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import flatbuffers
import numpy as np

from blobtool.errors import BlobtoolError
from blobtool.model import DamagedModel, Model, Table, read_model, with_metadata
from blobtool.model.roles import TRAINING_METADATA
from blobtool.training.layers import weights_of
from blobtool.training.weights import with_own_buffers

# Each in the order of its numbers in circle_traininfo.fbs.
OPTIMIZERS = ("sgd", "adam")
LOSSES = ("sparse-cce", "cce", "mse")
REDUCTIONS = ("mean", "sum")

_IDENTIFIER = b"CTR0"
_VERSION = 1
_FIELDS = 11
_MAX_INT32 = 2**31 - 1
_LAST_SHARED_TYPE = 18
_LAST_SHARED_DETAILS = 1


@dataclass(frozen=True)
class TrainingSettings:
    trainable_ops: tuple[int, ...] | None = None
    """None if the file has no list, which is not the same as an empty one."""
    optimizer: str = "adam"
    learning_rate: float = 0.001
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-7
    loss: str = "cce"
    from_logits: bool = False
    reduction: str = "mean"
    batch_size: int = 32
    epochs: int = 10
    """0 if the file does not say."""

    @classmethod
    def for_model(cls, model: Model) -> Self:
        """The defaults: every operator trains, by cross-entropy if the last is a softmax."""
        operators = model.subgraphs[0].operators
        loss = "cce" if ends_in_softmax(model) else "mse"
        return cls(trainable_ops=tuple(range(len(operators))), loss=loss)

    def checked(self) -> Self:
        limits = {
            "the learning rate must be above 0": 1e-37 < self.learning_rate < 1e38,
            "epsilon must be above 0": 1e-37 < self.epsilon < 1e38,
            "beta1 and beta2 must be from 0 to below 1": 0 <= self.beta1 < 1 > self.beta2 >= 0,
            f"the batch size must be from 1 to {_MAX_INT32:,}": 0 < self.batch_size <= _MAX_INT32,
            f"the epochs must be from 0 to {_MAX_INT32:,}": 0 <= self.epochs <= _MAX_INT32,
        }
        for rule, holds in limits.items():
            if not holds:
                raise BlobtoolError(f"{rule}. Give another value.")
        return self

    def to_json(self) -> dict[str, Any]:
        unused = ("beta1", "beta2", "epsilon") if self.optimizer == "sgd" else ()
        return {name: value for name, value in asdict(self).items() if name not in unused}

    def to_bytes(self) -> bytes:
        builder = flatbuffers.Builder(128)
        operators = 0
        if self.trainable_ops is not None:
            operators = builder.CreateNumpyVector(np.array(self.trainable_ops, "<i4"))
        rates = self.learning_rate, self.beta1, self.beta2, self.epsilon
        builder.StartObject(len(rates))
        for slot, rate in enumerate(rates if self.optimizer == "adam" else rates[:1]):
            builder.PrependFloat32Slot(slot, rate, 0)
        optimizer_options = builder.EndObject()
        builder.StartObject(1)
        builder.PrependBoolSlot(0, self.from_logits and self.loss != "mse", False)
        loss_options = builder.EndObject()
        builder.StartObject(_FIELDS)
        builder.PrependUint32Slot(0, _VERSION, 0)
        unions = (
            (1, OPTIMIZERS.index(self.optimizer), optimizer_options),
            (4, LOSSES.index(self.loss), loss_options),
        )
        for slot, code, options in unions:
            builder.PrependInt8Slot(slot, code, 0)
            builder.PrependUint8Slot(slot + 1, code + 1, 0)
            builder.PrependUOffsetTRelativeSlot(slot + 2, options, 0)
        builder.PrependInt32Slot(7, self.epochs, 0)
        builder.PrependInt32Slot(8, self.batch_size, 0)
        builder.PrependInt8Slot(9, REDUCTIONS.index(self.reduction), 0)
        builder.PrependUOffsetTRelativeSlot(10, operators, 0)
        builder.Finish(builder.EndObject(), _IDENTIFIER)
        return bytes(builder.Output())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        table = Table.root(data)
        if (version := table.scalar(0, "I")) > _VERSION:
            raise BlobtoolError(
                f"the training settings have version {version}, and only up to {_VERSION} is "
                "known. A newer blobtool may read them."
            )
        rates, loss_options = table.table(3), table.table(6)
        settings = cls(
            trainable_ops=table.numbers(10) if table.field(10) else None,
            optimizer=_named(OPTIMIZERS, table.scalar(1, "b"), "optimizer"),
            learning_rate=_rate(rates, 0),
            loss=_named(LOSSES, table.scalar(4, "b"), "loss"),
            from_logits=bool(loss_options and loss_options.scalar(0, "B")),
            reduction=_named(REDUCTIONS, table.scalar(9, "b"), "reduction"),
            batch_size=table.scalar(8, "i"),
            epochs=table.scalar(7, "i"),
        )
        if settings.optimizer == "sgd":
            return settings
        # onert ignores these three, so files often leave them out.
        names = enumerate(("beta1", "beta2", "epsilon"), 1)
        given: dict[str, Any] = {name: _rate(rates, slot) for slot, name in names}
        return replace(settings, **given) if any(given.values()) else settings


def _named(names: tuple[str, ...], code: int, what: str) -> str:
    if code not in range(len(names)):
        raise BlobtoolError(f"the training settings name {what} {code}. Try a newer blobtool.")
    return names[code]


def _rate(options: Table | None, slot: int) -> float:
    """The shortest decimal that gives the stored float32: 0.001, not 0.0010000000475."""
    value = options.scalar(slot, "f") if options else 0.0
    if not math.isfinite(value):
        raise DamagedModel("its training settings hold NaN or infinity")
    return float(str(np.float32(value)))


def ends_in_softmax(model: Model, output: int = 0) -> bool:
    graph = model.subgraphs[0]
    wanted = graph.outputs[output : output + 1]
    return any(op.name == "SOFTMAX" and op.outputs == wanted for op in graph.operators)


def settings_of(model: Model) -> TrainingSettings | None:
    """None unless the model is a circle+."""
    data = model.metadata_bytes(TRAINING_METADATA)
    return TrainingSettings.from_bytes(data) if data else None


def with_settings(data: bytes, settings: TrainingSettings) -> bytes:
    """The circle+ of a plain model. Tensors keep their indices and their values."""
    model = read_model(data)
    count = len(model.subgraphs[0].operators)
    for index in settings.trainable_ops or ():
        if index not in range(count):
            raise BlobtoolError(f"there is no operator {index}. Choose again with --train.")
    # onert-micro trains in place, which would change every tensor that shares the bytes.
    places = [tensor.place for tensor in weights_of(model, settings.trainable_ops or ())]
    data = with_own_buffers(as_circle(model), places)
    return with_metadata(data, TRAINING_METADATA, settings.checked().to_bytes())


def onert_warnings(model: Model, settings: TrainingSettings) -> list[str]:
    """The settings that onert reads past."""
    found, usual = [], TrainingSettings()
    rates = [(s.beta1, s.beta2, s.epsilon) for s in (settings, usual)]
    if settings.optimizer == "adam" and rates[0] != rates[1]:
        found.append("onert ignores beta1, beta2 and epsilon, and uses 0.9, 0.999 and 1e-7.")
    if settings.loss != "mse" and settings.from_logits and ends_in_softmax(model):
        found.append(
            "from_logits is set, but the model ends in a softmax. onert goes by the model."
        )
    return found


def as_circle(model: Model) -> bytes:
    """A .tflite as a circle. The formats agree byte for byte, but for a few recent additions."""
    if model.format == "circle":
        return model.data
    root, data = Table.root(model.data), bytearray(model.data)
    if root.count(8) or root.count(9):
        raise _no_circle("external buffers")
    for graph in root.tables(2):
        # tflite's index of debug metadata is where circle has its data format.
        if position := graph.field(5):
            data[position : position + 4] = bytes(4)
        for tensor in graph.tables(0):
            grid = tensor.table(4)
            if tensor.scalar(10, "I"):
                raise _no_circle("external buffers")
            if tensor.scalar(1, "b") > _LAST_SHARED_TYPE:
                raise _no_circle("a tensor type")
            if grid and grid.scalar(4, "B") > _LAST_SHARED_DETAILS:
                raise _no_circle("a kind of quantization")
    data[4:8] = b"CIR0"
    return bytes(data)


def _no_circle(what: str) -> BlobtoolError:
    return BlobtoolError(
        f"this .tflite uses {what} that circle stores in another way. Give the float model, "
        "with its weights inside."
    )
