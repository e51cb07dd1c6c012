"""A model in floating point, to learn how its outputs depend on each weight.

It only steers the search. Whatever `fit` reports about quality comes from a real runtime.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from blobtool.fit.operators import KEEP_VALUES, KERNELS, Array, Backward, activate, fused_activation
from blobtool.fit.values import Values
from blobtool.model import Model, Operator

LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_SQUASHES = ("SOFTMAX", "LOGISTIC")
_MOST_FLOATS = 1 << 27


class NotFollowed(Exception):
    """The model has something that this module does not compute."""


@dataclass
class Run:
    values: dict[int, Array]
    sums: dict[int, Array] = field(default_factory=dict)
    """By operator, its output before the fused activation."""
    tape: list[tuple[Operator, Array | None, Backward]] = field(default_factory=list)


class Network:
    def __init__(self, model: Model | None) -> None:
        """Raises NotFollowed."""
        assert model
        self.model, self._graph = model, model.subgraphs[0]
        for operator in self._graph.operators:
            if operator.name not in KERNELS or operator.is_custom:
                raise NotFollowed(f"the operator {operator.name}")
        self.floats = sum(math.prod(self.shape(t.index)) for t in self._graph.tensors)
        """Weights and activations: what one sample's gradients take."""
        if self.floats > _MOST_FLOATS or not self._graph.inputs:
            raise NotFollowed("a model of this size")
        self._constants = dict(self._read_constants())
        try:
            self.scores = dict(map(self._before_squash, self._graph.outputs))
            """The tensors that hold the answers, and whether a softmax follows each."""
            run = self.forward([np.zeros((2, *self.shape(i)), "f4") for i in self._graph.inputs])
            self.backward(run, {index: run.values[index] for index in self.scores})
        except (ValueError, LookupError, ArithmeticError) as error:
            raise NotFollowed("this graph's shapes or options") from error

    def shape(self, index: int) -> tuple[int, ...]:
        return tuple(max(extent, 1) for extent in self._graph.tensors[index].shape)

    @property
    def layers(self) -> list[Operator]:
        return [operator for operator in self._graph.operators if operator.name in LAYERS]

    @property
    def work(self) -> int:
        """Roughly the multiplications for one sample. Moving a value counts as many."""
        products = 0
        for operator in self.layers:
            weights, output = self.shape(operator.inputs[1]), self.shape(operator.outputs[0])
            slowness = 30 if operator.name == "DEPTHWISE_CONV_2D" else 1
            products += slowness * math.prod(weights) * math.prod(output[:-1])
        return products + 50 * self.floats

    def _read_constants(self) -> Iterator[tuple[int, Array]]:
        for tensor in self._graph.tensors:
            if tensor.data.size:
                if not (values := Values.read(self.model.data, tensor)):
                    raise NotFollowed(f"{tensor.layout or tensor.dtype} weights")
                yield tensor.index, values.reals().astype(np.float32)[None]

    def _before_squash(self, index: int) -> tuple[int, bool]:
        """A saturated output hides how near the next sample is to another answer."""
        for operator in reversed(self._graph.operators):
            if index in operator.outputs:
                if operator.name in _SQUASHES:
                    return operator.inputs[0], operator.name == "SOFTMAX"
                if operator.name not in KEEP_VALUES:
                    break
                index = operator.inputs[0]
        return index, False

    def forward(self, inputs: Sequence[Array], until: int | None = None) -> Run:
        """Run all operators, or those up to and including one."""
        run = Run(self._constants | dict(zip(self._graph.inputs, inputs, strict=True)))
        for operator in self._graph.operators[: None if until is None else until + 1]:
            shape = self.shape(operator.outputs[0])
            given = [run.values[index] for index in operator.inputs if index >= 0]
            y, backward = KERNELS[operator.name](operator, given, shape)
            y, slope = y.reshape(max(map(len, given)), *shape), None
            run.sums[operator.index] = y
            if name := fused_activation(operator):
                y, slope = activate(name, y)
            run.values[operator.outputs[0]] = y
            run.tape.append((operator, slope, backward))
        return run

    def backward(self, run: Run, seeds: dict[int, Array]) -> dict[int, Array]:
        """From gradients of some tensors to those of the inputs and constants, by sample."""
        found = dict(seeds)
        for operator, slope, backward in reversed(run.tape):
            if (g := found.pop(operator.outputs[0], None)) is not None:
                parts = backward(g if slope is None else g * slope)
                for index, part in zip(operator.inputs, parts, strict=False):
                    if index >= 0:
                        found[index] = found[index] + part if index in found else part
        return found
